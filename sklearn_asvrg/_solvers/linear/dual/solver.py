"""A first stage for wide sparse rows: SDCA inside Catalyst.

SDCA (Shalev-Shwartz and Zhang, JMLR 2013) needs about as many epochs as the rows' condition number,
C ||x||^2 l''. Catalyst (Lin, Mairal and Harchaoui, NIPS 2015) lowers that with a proximal
term sum_j kappa_j (w_j - c_j)^2 / 2, whose centre c moves with momentum once an epoch. With
step_j = 1 / (1 + kappa_j), the rows see

    w = c + step * (w(u) - c).

All columns have one step, but for a few capped ones, whose steps are so short that a batch of rows
can be solved at once. After each epoch a Newton step moves those instead. With several copies of
the weights, each column's step is also times its share in their merge.
"""

import math

import numpy as np

from ...._kernels.linear.dual import momentum, recentre
from ...._objectives.dual import LEAST_DIVISOR, Dual, DualObjective
from ...._runtime.memory import aligned_zeros
from ..curvature.hessian import Hessian
from .capping import Caps, balanced_step
from .newton import CappedNewton

# The balanced step is too short where a few rows hold the condition number, as extra visits settle
# those. So it grows, up to MAX_STEP, while the rows' gap is under BALANCE times the proximal term.
# An epoch's gap shows the effect late, so each corrects by this power of the ratio.
BALANCE, CORRECTION = 30, 0.15
MAX_STEP, MAX_CORRECTION = 0.5, 1.5
# One epoch of a stochastic method shows little, so trends are judged over this many.
TREND = 4
# While the gap rises the batch is halved, down to this fraction of its size.
LEAST_BATCH = 1 / 8
# An epoch solves its problem so roughly that more momentum amplifies the noise. With no limit, two
# mislabelled rows cost half as many iterations again at C = 1e4.
MAX_MOMENTUM = 0.4


class Catalyst:
    """Improves `point` in place. If `warm`, the objective stands there; if not, its W is 0.

    Where the objective has several lanes, the `hessian` is that of any one.
    """

    def __init__(
        self, objective: DualObjective, hessian: Hessian, caps: Caps, point: np.ndarray, warm: bool
    ) -> None:
        self.ridge = hessian.penalty.l2
        capped = caps.rows[:-1], caps.scales
        dual = Dual(objective, hessian.counts, 1 / self.ridge, *capped, caps.division)
        self.dual, self.caps, self.point = dual, caps, point.reshape(-1, dual.n_outputs)
        self.newton = CappedNewton(dual, caps, hessian)
        self.step, self.growth, self.batch = caps.step, 1.0, caps.batch
        self.gaps: list[float] = []  # since the batch was last halved
        # The capped columns' centre and w(u) are kept apart.
        self.centre = aligned_zeros(self.point[:-1].shape, dual.n_threads)
        self.capped_centre = self.last_capped = self.point[caps.rows]
        self.own = np.zeros_like(self.capped_centre)
        intercept_l2 = hessian.penalty.intercept_curvature / self.ridge
        self.l2 = np.where(caps.rows >= 0, 1.0, intercept_l2)[:, np.newaxis]  # in ridges
        if warm:
            own = dual.start_from(self.point)
            self.step = balanced_step(dual.totals.mean_condition, self.caps.division.n_copies)
            self.centre[:], self.own = self.point[:-1], own[caps.rows]
            dual.set_weights(self.centre, self.step * (own[:-1] - self.centre))

    def epoch(self) -> tuple[float, float]:
        """Return estimates of the duality gap and of the objective."""
        dual, gaps = self.dual, self.gaps
        scales = self.caps.scales[:, np.newaxis] / self.caps.division.n_copies
        pull = self.own - self.l2 * self.capped_centre
        capped = self.capped_centre + self.step * scales * pull
        ends, moved = dual.epoch(self.step, self.batch, capped)
        self.own += moved / self.step
        move = self.newton.step(ends, self.own - self.l2 * ends, self.step)
        own_norm, distance = self._recentre(ends, ends + move * self.batch / self.caps.batch)
        gap = dual.totals.gap + distance / 2 + self.newton.gap(-self.slopes) + LEAST_DIVISOR
        gaps.append(gap)
        is_rising = len(gaps) > TREND and gap > gaps[-1 - TREND]
        if is_rising and self.batch > LEAST_BATCH * self.caps.batch:
            self.batch, self.gaps = math.ceil(self.batch / 2), []
        objective = max(dual.totals.entropy - own_norm / 2, 0) + gap
        return self.ridge * gap, self.ridge * objective

    @property
    def slopes(self) -> np.ndarray:
        """w - w(u) for the capped columns: the objective's gradient, if u is the model's."""
        return self.l2 * self.point[self.caps.rows] - self.own

    def _recentre(self, ends: np.ndarray, capped: np.ndarray) -> tuple[float, float]:
        """Return ||w(u)||^2, and ||w(u) - w||^2 for the columns that are not capped.

        Newton's move takes the capped ones from their `ends` to `capped`. The rows follow it only
        in the next epoch. Until then it would widen the gap, so the point keeps the ends.
        """
        dual, rows, step = self.dual, self.caps.rows, self.step
        n_copies = self.caps.division.n_copies
        balanced = balanced_step(dual.totals.mean_condition, n_copies)
        self.growth = max(1, min(self.growth, MAX_STEP * n_copies**0.5 / balanced))
        self.step = balanced * self.growth
        most = MAX_MOMENTUM if dual.n_epochs > 1 else 0.0
        self.capped_centre = capped + momentum(self.step, most) * (capped - self.last_capped)
        self.centre[rows[:-1]] = self.point[rows] = 0
        vectors = dual.weights, dual.shares, dual.places, self.centre, self.point[:-1]
        own_norm, distance, proximal = recentre(*vectors, step, self.step, most, dual.n_threads)
        self.point[rows], self.last_capped = ends, capped
        imbalance = BALANCE * proximal / max(dual.totals.gap, LEAST_DIVISOR)
        self.growth *= min(imbalance**CORRECTION, MAX_CORRECTION)
        return own_norm + np.vdot(capped, self.l2 * capped), distance
