"""How projects install and test. A language is a module here and an entry in `languages.py`."""
