"""Text that must neither leak nor be taken for markup."""


def hostile(kind):
    return f'secret-{kind} </script></textarea><img src="https://example.invalid/x" onerror="throw 1"> {{{{ 7 * 7 }}}}'
