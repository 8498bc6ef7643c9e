from memberbench_margin import Margin

from bench.testing import assert_contract


def test_it_keeps_the_contract():
    assert_contract(Margin())
