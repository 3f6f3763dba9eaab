"""A rank without torch that does as it is told, and notes in the output folder when it was alive.

An order is `ATTEMPT/RANK VERB [TEXT]`, with shell patterns for attempt and rank: `1/* exit 3`. Orders are the
arguments, then the lines of the file `orders` in the output folder as they arrive. Verbs are the `do_` methods.
"""

import fnmatch
import os
import signal
import sys
import time
from pathlib import Path

OUTPUT = Path(os.environ["MUSTER_OUTPUT"])
ATTEMPT, RANK = os.environ["MUSTER_ATTEMPT"], os.environ["RANK"]


class Puppet:
    def __init__(self):
        self.diary = OUTPUT / f"alive-{ATTEMPT}-{RANK}-{os.getpid()}"
        self.chatter = ""
        self.touched = None
        self.obeyed = 0

    def live(self, seconds):
        end = time.monotonic() + seconds
        while True:
            with self.diary.open("a") as diary:
                diary.write(f"{time.monotonic()}\n")
            if self.chatter:
                print(self.chatter)
            if self.touched:
                self.touched.touch()
            if time.monotonic() >= end:
                return
            time.sleep(0.1)

    def obey(self):
        file = OUTPUT / "orders"
        orders = sys.argv[1:] + (file.read_text().split("\n")[:-1] if file.exists() else [])
        for order in orders[self.obeyed :]:
            who, verb, *text = order.split(" ", 2)
            if fnmatch.fnmatch(f"{ATTEMPT}/{RANK}", who):
                getattr(self, f"do_{verb}")(*text)
        self.obeyed = len(orders)

    def do_exit(self, code):
        sys.exit(int(code))

    def do_raise(self, text):
        raise RuntimeError(text)

    def do_say(self, text):
        print(text)

    def do_count(self, last):
        for number in range(1, int(last) + 1):
            print(f"line {number} of rank {RANK} in attempt {ATTEMPT}.")

    def do_train(self, steps):
        """Log the steps FIRST-LAST, ten in a second."""
        first, last = map(int, steps.split("-"))
        for step in range(first, last + 1):
            self.live(0.1)
            print(f"step {step} loss 2.5")

    def do_chatter(self, text=""):
        self.chatter = text

    def do_write(self, path):
        (OUTPUT / path).write_text("written\n")

    def do_keep_touching(self, path=None):
        self.touched = path and OUTPUT / path

    def do_pause(self, seconds):
        self.live(float(seconds))

    def do_meet(self):
        """Wait until every rank of this attempt has come to this order."""
        (OUTPUT / f"met-{ATTEMPT}-{RANK}").touch()
        while len(list(OUTPUT.glob(f"met-{ATTEMPT}-*"))) < int(os.environ["WORLD_SIZE"]):
            self.live(0.1)

    def do_ignore_term(self):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)

    def do_save_on_term(self, seconds):
        def save(_number, _frame):
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            self.live(float(seconds))
            self.do_write(f"saved-{RANK}")
            sys.exit(0)

        signal.signal(signal.SIGTERM, save)

    def do_daemonise(self):
        """Leave a process with no parent, session or environment of the job's, which ignores TERM."""
        if os.fork() == 0:
            os.setsid()
            self.do_ignore_term()
            if os.fork() == 0:
                os.closerange(0, 3)
                os.execve("/bin/sleep", ["daemon", "infinity"], {})
            os._exit(0)
        os.wait()


puppet = Puppet()
puppet.live(0)
print(f"rank {RANK} is up in attempt {ATTEMPT}")
while True:
    puppet.obey()
    puppet.live(0.1)
