"""Short ways to write the documents of these tests."""

WEB = {"deploymentName": "web"}
CANARY_IS_DOWN = [
    {
        "name": "canary",
        "type": "k8s",
        "k8s": {"resource": "pods", "namespace": "other", "labelSelector": "app=canary", "condition": {"minReady": 1}},
    }
]


def scenario(kind, namespace="shop", name="test", **fields):
    schedule = {} if "interval" in fields else {"when": "once"}
    return {"kind": kind, "metadata": {"name": name, "namespace": namespace}, "scenario": schedule | fields}


def scale_down(duration="3s", **fields):
    return scenario("ScaleDown", **{"matchers": WEB, "replicas": 1, "duration": duration} | fields)


def killing(**fields):
    return scenario("Killing", **{"matchers": WEB} | fields)


def network_loss(duration="3s", **fields):
    return scenario("NetworkLoss", **{"matchers": WEB, "percent": 100, "duration": duration} | fields)


def taint(duration="1s", **fields):
    defaults = {"nodeNames": ["node1"], "key": "chaos", "effect": "PreferNoSchedule", "duration": duration}
    return scenario("NodeTaint", **defaults | fields)


def held_taint(**fields):
    return taint(untilWorkflowEnds=True, **fields)


def chain(*steps, strategy="abort", namespace="shop", **spec):
    """A step is a scenario, or the length of a delay. They are named s0, s1 and so on."""
    templates = [
        {"name": f"s{number}", "dependencies": [f"s{number - 1}"] if number else []}
        | (
            {"type": "delay", "delay": {"duration": step}}
            if isinstance(step, str)
            else {"type": "experiment", "experiment": {key: step[key] for key in ("kind", "scenario")}}
        )
        for number, step in enumerate(steps)
    ]
    spec |= {"templates": templates, "errorHandling": {"strategy": strategy}}
    return {"kind": "ChaosWorkflow", "metadata": {"name": "drill", "namespace": namespace}, "spec": spec}


def policy(**spec):
    return {"kind": "BlastRadiusPolicy", "metadata": {"name": "limits"}, "spec": {"enforcement": "Enforce", **spec}}
