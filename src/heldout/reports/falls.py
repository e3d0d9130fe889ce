"""What fell, and whether it is real: the gate's checks in the words that every output uses."""

from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote, urlencode

from heldout.reports.schema import CheckRecord, ResultRecord


def change_text(before: float, after: float) -> str:
    """Such as `+1.2%`. Empty if there is none to speak of."""
    if abs(after - before) <= 5e-4 * abs(before):
        return ""
    return f"{(after - before) / abs(before):+.1%}" if before else f"{after:+.4f}"


def label_of(metric: str, part: str | None) -> str:
    return f"{metric} on {part}" if part else metric


def link(**state: str | None) -> str:
    """The address, within a page, of a view of it."""
    return "#" + urlencode({key: value for key, value in state.items() if value}, quote_via=quote)


@dataclass(frozen=True)
class Reading:
    """One check of a result."""

    result: ResultRecord
    check: CheckRecord

    @property
    def label(self) -> str:
        return label_of(self.check["metric"], self.check["slice"])

    @property
    def change(self) -> str:
        return change_text(self.check["before"], self.check["after"])

    @property
    def details(self) -> str:
        """The paired interval, if there is one, and what else a reader must know."""
        found, remark = self.check["difference"], self.check["remark"]
        if not found or None in (found["low"], found["high"]):
            return remark
        level = found.get("level") or 0.95
        ends = f"{found['low']:+.4f} to {found['high']:+.4f}"
        return f"The change's {level:.0%} interval is {ends}. {remark}"

    @property
    def link(self) -> str:
        names = {key: self.check[key] for key in ("against", "metric", "slice")}
        return link(task=self.result["task"], system=self.result["system"], **names)

    @cached_property
    def finding(self) -> tuple[str, str]:
        """A tone, and the verdict in a few words. Only what is beyond noise is red or green."""
        check = self.check
        if check["fell"]:
            words = {True: "real fall", False: "within noise", None: "fall, not testable"}
            return "warn" if check["real"] is False else "bad", words[check["real"]]
        if not self.change:
            return "neutral", "unchanged"
        if self._gain < 0:
            return "neutral", "within tolerance"
        return ("good", "improved") if self._excludes_zero else ("neutral", "no worse")

    @property
    def explanation(self) -> str:
        """Why that is the verdict."""
        check, (_, words) = self.check, self.finding
        if not check["fell"]:
            return {
                "unchanged": "Nothing moved.",
                "within tolerance": "It is worse, but by less than the gate's tolerance.",
                "improved": "It is better, by more than the choice of queries explains.",
            }.get(words, "It is no worse, and no gain is shown beyond noise.")
        if check["real"] is None:
            return check["remark"] or (
                "There are no per-query values to test this fall on, so it counts as it stands."
            )
        if check["intervals"]:
            apart = "lies wholly on the worse side of" if check["real"] else "overlaps"
            return f"The task changed, so no queries pair up. The new interval {apart} the old one."
        if check["real"]:
            return f"Luck does not explain it. {check['remark']}".strip()
        text = check["remark"] or "These queries cannot tell this fall from noise."
        real = [other for other in falls_of(self.result) if other.check["real"]]
        if others := ", ".join(dict.fromkeys(other.label for other in real[:3])):
            return f"{text} But the fall in {others} is real, so do not put this down to luck."
        return f"{text} That does not show that nothing was lost."

    def __str__(self) -> str:
        """A fall, as a sentence."""
        check = self.check
        moved = " fell" if check["after"] < check["before"] else ", where lower is better, rose"
        return (
            f"{self.label}{moved} from "
            f"{check['before']:.4f} to {check['after']:.4f} ({self.change}) against "
            f"{check['against']}: {self.finding[1]}."
        )

    @property
    def gravity(self) -> tuple[bool, int, bool, float]:
        """A sort key: real falls first, then those without a test, then the largest."""
        check = self.check
        certainty = [True, None, False].index(check["real"])
        return not check["fell"], certainty, not check["failed"], self._gain

    @property
    def _gain(self) -> float:
        before, after = self.check["before"], self.check["after"]
        metric = self.result["definitions"].get(self.check["metric"])
        lower = metric and metric["lower_is_better"]
        return (before - after if lower else after - before) / (abs(before) or 1)

    @property
    def _excludes_zero(self) -> bool:
        found = self.check["difference"] or {}
        return (found.get("low") or 0) * (found.get("high") or 0) > 0


def readings_of(result: ResultRecord) -> list[Reading]:
    """The gravest first."""
    checks = result["gate"]["checks"] if result["gate"] else []
    return sorted((Reading(result, check) for check in checks), key=lambda each: each.gravity)


def falls_of(result: ResultRecord) -> list[Reading]:
    """The checks that failed the gate or were accepted, and those that fell with them."""
    falls = [reading for reading in readings_of(result) if reading.check["fell"]]
    return falls if any(fall.check["failed"] for fall in falls) else []


def where_it_fell(result: ResultRecord) -> str:
    """One sentence, or none if the loss is spread evenly. The whole task's comes first."""
    falls = falls_of(result)
    failed = {(fall.check["against"], fall.check["metric"]) for fall in falls}
    checks = [reading.check for reading in readings_of(result)]
    found = (
        check["where"]["sentence"]
        for check in sorted(checks, key=lambda check: bool(check["slice"]))
        if check["where"] and (check["against"], check["metric"]) in failed
    )
    return next(filter(None, found), "")


def other_reasons(result: ResultRecord) -> list[str]:
    """Why it failed the gate, apart from what its checks say."""
    if not (gate := result["gate"]):
        return []
    checked = tuple(f"{check['metric']} " for check in gate["checks"])
    return [reason for reason in gate["reasons"] if not reason.startswith(checked)]
