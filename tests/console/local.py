"""`moorage console` as its user runs it."""

import re

from tests.rig.moorage import PROGRAM, bytecode_cache, find_defects
from tests.rig.process import Process


class LocalConsole(Process):
    """With `browser`, that program is run in place of one."""

    def __init__(self, *options, log_dir, browser=None):
        command = [PROGRAM, "console", *options, *([] if browser else ["--no-browser"])]
        super().__init__("console", command, env={**bytecode_cache(), "BROWSER": str(browser)}, log_dir=log_dir)

    def __enter__(self):
        super().__enter__()
        said = self.wait_until(lambda: re.search(r"is at (\S+)\nIts key is (\S+)\n", self.log), 120)
        self.url, self.key = said.groups()
        return self

    def __exit__(self, *error):
        super().__exit__(*error)
        assert error[0] or (self.returncode, find_defects(self.log)) == (0, [])
