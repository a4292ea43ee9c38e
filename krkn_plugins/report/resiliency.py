"""The line from which krknctl and the Krkn operator read a score."""

from krkn_plugins.model.image import score_line
from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.report.summary import Summary


def resiliency_line(summary: Summary, tag: str) -> str:
    """Each verdict and each check is one objective. An inconclusive scenario has met none: its checks were untried."""
    records = [each for each in summary.scenarios if not each.retried]
    verdicts = [*(each.verdict for each in records), *(each.verdict for each in summary.workflows.values())]
    tried = (each for each in records if each.verdict is not Verdict.INCONCLUSIVE)
    passed = verdicts.count(Verdict.PASSED) + sum(each.checks_passed for each in tried)
    total = len(verdicts) + sum(each.checks_made for each in records)
    return score_line(tag, passed, total)
