---
# Made by `make docs` from meta/variables.yml. Edit that file.
argument_specs:
  main:
    short_description: Mirror a data set to node-local scratch
    description:
      - >-
        Stages on the play's hosts now, and leaves C(stage_result) with the C(path) to read.
      - >-
        A job of any engine that has these variables stages by itself before each attempt, and gives its ranks that path
        as C(MUSTER_DATA).
    options:
      stage_source:
        type: raw
        description: >-
          The data set's folder on the shared filesystem.
      stage_dir:
        type: raw
        description: >-
          A folder on each node's own disk. The copies go into C(muster-stage-UID) there. Default: V(/var/tmp).
      stage_keep_free:
        type: raw
        description: >-
          The room to leave on that disk, in bytes or like V(50G). Default: V(1G).
