"""Runs inside the machine: takes one JSON request a line from a virtio port, and answers with the script's outcome."""
import base64
import json
import subprocess
import time


def answer(request):
    done = subprocess.run(["timeout", str(request["timeout"]), "bash", "-euo", "pipefail", "-c", request["script"]],
                          input=base64.b64decode(request["input"]), capture_output=True)
    return {"id": request["id"], "code": done.returncode, "stdout": done.stdout.decode(errors="replace"),
            "stderr": done.stderr.decode(errors="replace")}


with open("/dev/virtio-ports/lab", "r+b", buffering=0) as port:
    pending = b""
    while True:
        chunk = port.read(1 << 16)
        if not chunk:  # nobody is connected
            time.sleep(0.2)
        *lines, pending = (pending + chunk).split(b"\n")
        for line in lines:
            if not line.endswith(b"}"):  # cut short by a client that gave up
                continue
            reply = json.dumps(answer(json.loads(line))).encode() + b"\n"
            while reply:
                reply = reply[port.write(reply):]
