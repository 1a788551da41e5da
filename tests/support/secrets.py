"""Builds text that must neither leak into a page nor be interpreted as markup."""


def hostile(kind):
    return f'secret-{kind} </script></textarea><img src="https://example.invalid/x" onerror="throw 1"> {{{{ 7 * 7 }}}}'
