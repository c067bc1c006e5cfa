from streamwatch.escapes import visible


def test_what_would_steer_a_terminal_or_hide_is_made_visible():
    assert visible("a\nb\x1b[2J\u202ec 实验") == "a\\nb\\x1b[2J\\u202ec 实验"
