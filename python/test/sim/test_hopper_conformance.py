"""The same sm_90a PTX gives the same bits in the simulator and on a Hopper card.

hopper_outputs.json holds a digest of what an H200 gave for each case, so the comparison also
runs without one. After adding a case, run this file as a script on a card to rewrite it.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from conformance import scalar, units
from conformance.case import Card

RECORD = Path(__file__).with_name("hopper_outputs.json")
CASES = [*scalar.all_cases(), *units.all_cases()]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


@pytest.fixture(scope="module")
def recorded():
    return json.loads(RECORD.read_text())


@pytest.fixture(scope="module")
def card():
    card = Card()
    if card.capability() != (9, 0):
        pytest.skip("needs a Hopper GPU")
    return card


@each_case
def test_simulator_gives_the_recorded_output(case, recorded):
    assert case.digest(case.simulate()) == recorded[case.name]


@pytest.mark.gpu
@each_case
def test_simulator_agrees_with_the_card(case, card):
    np.testing.assert_array_equal(case.normalize(case.simulate()), case.normalize(card.run(case)))


if __name__ == "__main__":
    hopper = Card()
    digests = {case.name: case.digest(hopper.run(case)) for case in CASES}
    RECORD.write_text(json.dumps(digests, indent=0) + "\n")
