"""Following a table."""

from moorage.state.table import Table


def test_each_follower_hears_of_each_change_once_however_often_the_others_look():
    table = Table[int]()
    table.put("early", 1)
    eager, lazy = table.follow(), table.follow()
    heard = []
    for id, value in (("a", 1), ("b", 2), ("a", None)):
        table.put(id, value)
        heard.append(list(eager.take()))
    assert heard == [["early", "a"], ["b"], ["a"]]
    assert (list(lazy.take()), list(lazy.take())) == (["early", "a", "b"], [])
