"""The scripted agent's one call, from inside its sandbox. Usage: scripted_call.py SECONDS-TO-BE-KEPT-WAITING"""

import json
import os
import sys
import urllib.request

body = {"model": os.environ["OWNBENCH_MODEL"], "max_tokens": 1, "wait_seconds": int(sys.argv[1])}
url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
headers = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)).read()
