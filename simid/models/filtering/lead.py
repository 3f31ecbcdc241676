"""Which of the two filters leads, and whose map answers for the model.

The joint filter estimates a map of its own with the state, which makes the best use of noisy readings.
The dual filter uses the learner's map, so it is cheap and can follow any shape. The one that has lately
predicted better leads: it fills the window and teaches the learner.

A learner keeps what it was taught while the filter still knew little. So the joint filter's own map is
the more accurate one, and may answer in the learner's place. A plan stays near the latest path, so a
controller gets that map on weaker terms.
"""

import math
from dataclasses import dataclass

from simid.compiled import kernel
from simid.models.filtering.noise import has_clean_sensor
from simid.models.filtering.state import Filter

MARGIN = 0.002  # the share by which a filter's squared errors must be smaller to take the lead
TRIAL = 100.0  # rows before the joint filter may lead,
PROOF = 1000.0  # and before its map may be used


@dataclass
class Lead:
    may_answer: bool  # whether the joint filter's map may ever answer
    joint_is_better: bool = False
    joint_leads: bool = False
    joint_plans: bool = False  # whether its map is the one for controllers
    joint_answers: bool = False


@kernel(inline=True)
def choose_leader(lead: Lead, joint: Filter, dual: Filter) -> None:
    excess = 0.0
    for i in range(len(dual.misses)):
        excess += math.log((joint.misses[i] + 1e-300) / (dual.misses[i] + 1e-300))
    is_better = excess / len(dual.misses) < (MARGIN if lead.joint_is_better else -MARGIN)
    has_physics = joint.has_known > 0
    lead.joint_is_better = is_better and (has_physics or joint.rows > TRIAL)
    may_answer = lead.may_answer and (has_physics or joint.rows > PROOF)
    lead.joint_plans = lead.joint_is_better and may_answer
    # A map that has lately had to follow the plant is right near the latest path, but maybe not off it.
    # Nor is one that leaves more than the noise unexplained, and so clean data is left to the learner.
    is_exact = has_physics or (joint.steady > PROOF and not has_clean_sensor(joint.noise))
    lead.joint_leads = lead.joint_is_better and is_exact
    lead.joint_answers = lead.joint_leads and may_answer
