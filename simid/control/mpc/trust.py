"""Whether a model is fit to plan with. It must pass two tests.

Prediction. Its one-step errors are compared with the plant's own changes, which are the errors of
predicting no change. Trust is won by doing much better than that, and lost by doing clearly worse,
or not much better while the errors are large.
At idle, where both are noise, it stays as it is, or returns if the errors are as small as they were.

Tracking. A model can follow the latest samples and still have the wrong slopes. So if plans track
worse than pid did at its worst, pid takes over, for twice as long each time, though a long good
record shortens that again. A model that comes trained need not wait for pid to set that mark; until
pid has, the mark is a generous one.
"""

from dataclasses import dataclass

from simid.compiled import kernel
from simid.control.status import IN_CONTROL, OUTDONE, UNPROVEN, UNTRIED

MEMORY, TRACKING_MEMORY = 30.0, 100.0  # steps, of the running means
WON, DOUBTED, LOST = 0.2, 0.3, 2.0  # ratios of mean squared error to mean squared change
LARGE = 0.05**2  # a squared error that is hardly noise, and from which doubt is enough
NEGLIGIBLE = 1e-4**2  # a squared error that never counts against a model
UNUSUAL, USUAL_MEMORY = (
    3.0,
    300.0,
)  # nor does one within this many times the usual, over these steps
AS_USUAL = 1.5  # within this many times, trust returns: the offset has made up for a change
NOISIEST = 0.005**2  # usual errors beyond this are taken for misfit, which excuses nothing
SUDDEN = 5.0  # a change counts for at most this many usual ones, because it may be an outlier
SHORTEST_PROBATION, FIRST_PROBATION, LONGEST_PROBATION = 25, 200, 6400  # steps
REMISSION = 0.999  # of the next probation, for each step under a plan
INHERITED = 100  # steps for which pid's tracking error may still be that of a plan
RECOVERING = 0.1  # what one of those counts for while the error is beyond any of pid's own
MARGIN = 2.0  # on pid's worst squared error, which may still be growing when a plan takes over
SHORTEST_TRIAL = 10  # steps, for a model that comes trained
GENEROUS = 0.1**2  # a squared tracking error
EXCUSE_FADING = 0.995  # a step


@dataclass
class Trust:
    """Squares are summed over signals, each in units of its half-range."""

    predicts: bool = False
    change: float = 0.0
    error: float = 0.0  # of the model
    residual: float = 0.0  # of the model with its offset
    usual: float = 0.0  # of `residual`, on the steps when the model won
    wins: float = 0.0
    tracking: float = 0.0  # under plans
    pid_tracking: float = 0.0
    pid_worst: float = 0.0  # of that running mean
    pid_peak: float = 0.0  # on any one step
    pid_steps: float = INHERITED + 1.0  # since the last plan
    pid_record: int = 0  # the steps that went into `pid_worst`
    excuse: float = 0.0  # a recent jump of the reference, which no controller could have followed
    probation: float = float(FIRST_PROBATION)
    waiting: int = FIRST_PROBATION  # steps for which pid acts whatever the model does
    waiting_for: int = UNTRIED


def new_trust(is_trained: bool) -> Trust:
    return Trust(waiting=SHORTEST_TRIAL if is_trained else FIRST_PROBATION)


@kernel(inline=True)
def weigh_prediction(trust: Trust, change: float, error: float, residual: float) -> None:
    """An error that is not a number counts as large."""
    weight = min(1.0, (SUDDEN * trust.change + NEGLIGIBLE) / (change + NEGLIGIBLE))
    trust.change += (weight * change - trust.change) / MEMORY
    error, residual = error if error < 1.0 else 1.0, residual if residual < 1.0 else 1.0
    trust.error += (weight * error - trust.error) / MEMORY
    trust.residual += (weight * residual - trust.residual) / MEMORY
    if trust.error < WON * trust.change:
        trust.predicts, trust.wins = True, min(trust.wins + weight, USUAL_MEMORY)
        trust.usual += weight * (residual - trust.usual) / trust.wins
    else:
        noise = min(trust.usual, NOISIEST)
        floor = NEGLIGIBLE + UNUSUAL * noise
        allowed = min(LOST * trust.change + floor, DOUBTED * trust.change + LARGE)
        is_as_usual = trust.residual < AS_USUAL * noise
        trust.predicts = (trust.predicts or is_as_usual) and trust.residual <= allowed


@kernel(inline=True)
def weigh_tracking(trust: Trust, tracking: float, jump: float, planned: bool) -> None:
    trust.excuse = max(jump, EXCUSE_FADING * trust.excuse, NEGLIGIBLE)
    floor = 0.0 if trust.pid_record > TRACKING_MEMORY else GENEROUS
    is_recovering = trust.pid_steps <= INHERITED and tracking > max(trust.pid_peak, floor)
    trust.pid_steps = 0.0 if planned else trust.pid_steps + (RECOVERING if is_recovering else 1.0)
    trust.waiting -= 1
    if trust.pid_steps > INHERITED:
        trust.pid_record += 1
        trust.pid_tracking += (tracking - trust.pid_tracking) / TRACKING_MEMORY
        trust.pid_worst = max(trust.pid_worst, trust.pid_tracking)
        trust.pid_peak = max(trust.pid_peak, tracking)
    if not planned:
        return
    trust.tracking += (tracking - trust.tracking) / TRACKING_MEMORY
    trust.probation = max(REMISSION * trust.probation, SHORTEST_PROBATION)
    is_worse = trust.tracking > MARGIN * max(trust.pid_worst, floor) + trust.excuse
    if is_worse or tracking > MARGIN * (max(trust.pid_peak, floor) + trust.excuse):
        trust.tracking = 0.0
        suspend(trust, int(trust.probation), OUTDONE)
        trust.probation = min(2 * trust.probation, LONGEST_PROBATION)


@kernel(inline=True)
def suspend(trust: Trust, steps: int, reason: int) -> None:
    if steps > trust.waiting:
        trust.waiting, trust.waiting_for = steps, reason


@kernel(inline=True)
def objection(trust: Trust) -> int:
    """Why the model may not plan, or IN_CONTROL if it may."""
    return trust.waiting_for if trust.waiting > 0 else IN_CONTROL if trust.predicts else UNPROVEN
