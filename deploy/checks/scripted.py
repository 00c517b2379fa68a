"""For the Compose check: with a number, prints that many tasks; without, serves their answers."""

import json
import sys
import time

from support.model_server import ModelServer
from support.tasks import adder, right_after_reflecting


def script(request):
    sys.stdout.write(f"call {request.headers.get('authorization')}\n")
    time.sleep(1)
    return right_after_reflecting(request)


if sys.argv[1:]:
    for number in range(int(sys.argv[1])):
        print(json.dumps(adder(number)))
else:
    server = ModelServer(script)
    print(server.url)
    server.closing.wait()
