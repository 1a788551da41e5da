"""Works out how to install and test a project. Each language has a package here and an entry in `languages.py`."""
