"""Ratios of times, on a machine that others disturb."""

import math
import statistics
from dataclasses import dataclass

NOTCH = 1.57  # interquartile ranges, over the root of the count, that hold a median 95 times in 100
FEWEST_FOR_SPREAD = 3


@dataclass(frozen=True)
class Ratio:
    """A slow spell cancels out of the ratio of one turn's two runs, and the median drops a short one."""

    median: float
    spread: float | None
    """Half the median's 95% interval."""

    @classmethod
    def of(cls, times: list[float], baselines: list[float]) -> "Ratio":
        ratios = [time / baseline for time, baseline in zip(times, baselines, strict=True)]
        spread = None
        if len(ratios) >= FEWEST_FOR_SPREAD:
            lower, _, upper = statistics.quantiles(ratios)
            spread = NOTCH * (upper - lower) / math.sqrt(len(ratios))
        return cls(statistics.median(ratios), spread)

    def over(self, other: "Ratio") -> "Ratio":
        median, spread = self.median / other.median, None
        if self.spread is not None and other.spread is not None:
            spread = median * math.hypot(self.spread / self.median, other.spread / other.median)
        return Ratio(median, spread)

    def __str__(self) -> str:
        return f"{self.median:.3f}" + ("" if self.spread is None else f" ± {self.spread:.3f}")


def geometric_mean(ratios: list[Ratio]) -> Ratio:
    shares = [ratio.spread / ratio.median for ratio in ratios if ratio.spread is not None]
    mean = statistics.geometric_mean(ratio.median for ratio in ratios)
    spread = mean * math.hypot(*shares) / len(ratios) if len(shares) == len(ratios) else None
    return Ratio(mean, spread)
