#!/bin/sh
# ssh runs this with a question, and reads the answer from its output. The command does the asking; see _questions.py.
exec "$MUSTER_ASKPASS_PYTHON" -IS -c '
import os, socket, sys
with socket.socket(socket.AF_UNIX) as command:
    command.connect(os.environ["MUSTER_ASKPASS_SOCKET"])
    command.sendall(os.fsencode(os.environ.get("SSH_ASKPASS_PROMPT", "") + "\n" + sys.argv[1]))
    command.shutdown(socket.SHUT_WR)
    answer = command.makefile("rb").read()
sys.stdout.buffer.write(answer)
sys.exit(not answer)
' "$1"
