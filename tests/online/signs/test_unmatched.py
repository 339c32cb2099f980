import pytest

from tests.watched_shop import Shoppers, WatchedShop


@pytest.mark.parametrize(("wrong", "raised"), [(20, False), (120, True)])
def test_wrong_ids_raise_a_sign_while_they_are_over_a_tenth_of_the_clicks(wrong, raised):
    shop, shoppers = WatchedShop(), Shoppers(1, 0.1)
    for second in range(6):
        shop.send([{"id": f"{second}-{at}", "clicked": ["food"]} for at in range(wrong)])
        shop.serve(*shoppers.visit(1000))
    assert shop.signs == ({("clicks_unmatched", "all categories")} if raised else set())
    for _ in range(4):
        shop.serve(*shoppers.visit(1000))
    assert not shop.signs
