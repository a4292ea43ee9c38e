"""How often each of the shop's scenarios fails its weak variant for the right reason, and passes the fixed one."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.bench import build_images, scratch_namespace
from tests.lab.shop import CAUSES, build_shop, deploy_shop, serving, try_scenario
from tests.lab.space import Space

ROUNDS = int(os.environ.get("SHOP_ROUNDS", 10))


def one_round(variant: str, repository: str) -> list[str]:
    """The scenarios that gave the right answer."""
    right = []
    with scratch_namespace() as namespace, TemporaryDirectory() as folder:
        deploy_shop(space := Space(namespace, Path(folder)), variant)
        for name, cause in CAUSES.items():
            serving(space)
            run = try_scenario(space, name, repository)
            run.popen.wait()
            found = run.scenario
            blamed = found["verdict"] == "failed" and cause in found["diagnosis"]["cause"]
            if blamed if variant == "weak" else found["verdict"] == "passed":
                right.append(name)
            else:
                print(f"{variant} {name} was wrong: {found['verdict']}, {found['message']}; {found['diagnosis']}")
    return right


def main() -> None:
    build_shop()
    repository = build_images("killing", "scale-down", "network-delay", "network-partition")
    # Rounds mostly wait, so two of each variant run at once.
    with ThreadPoolExecutor(4) as pool:
        variants = ["weak", "fixed"] * ROUNDS
        results = pool.map(one_round, variants, [repository] * len(variants))
        right = Counter((variant, name) for variant, names in zip(variants, results, strict=True) for name in names)
    for name in CAUSES:
        weak, fixed = right["weak", name], right["fixed", name]
        print(f"{name}: weak failed with its cause {weak} of {ROUNDS}; fixed passed {fixed} of {ROUNDS}")
