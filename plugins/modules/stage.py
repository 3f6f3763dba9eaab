#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: stage
short_description: Mirror a data set to a node's own disk
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Copies what has changed since the last time, and returns where to read. Where there is no room, or the copy fails,
    it warns and returns the source itself.
  - A job with C(stage_source) does the same before each attempt. This module does it ahead of time.
options:
  src:
    description: The data set's folder, as the node sees it. By default the C(stage_source) variable.
    type: str
  dir:
    description: The node-local scratch folder. By default the C(stage_dir) variable, else C(/var/tmp).
    type: str
  keep_free:
    description: The room to leave on that disk. By default the C(stage_keep_free) variable, else V(1G).
    type: str
extends_documentation_fragment:
  - muster.train._job
"""

EXAMPLES = r"""
- name: Stage the shards
  muster.train.stage:
    src: /shared/data/shards
    dir: /scratch
  register: shards
"""

RETURN = r"""
path:
  description: Where to read the data set on this node.
  returned: success
  type: str
local:
  description: Whether that is a copy on the node's own disk.
  returned: success
  type: bool
files:
  description: How many files had to be copied.
  returned: success
  type: int
bytes:
  description: Their size.
  returned: success
  type: int
why:
  description: Why there is no local copy.
  returned: success
  type: str
"""
