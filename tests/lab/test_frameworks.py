"""The recipes of examples/frameworks, with their own job files, on nodes with separate disks."""

import pytest

from tools.stock.scripts import RECIPES, recipe
from tools.stock.trial import run_undisturbed, run_with_faults


@pytest.mark.slow
@pytest.mark.parametrize("name", RECIPES)
def test_a_stock_script_ends_with_the_same_weights_after_a_kill_a_torn_save_and_a_dead_master(lab, name):
    script = recipe(name)
    assert run_with_faults(lab, script, run_undisturbed(lab, script)) == []
