---
- name: Mirror the data set
  muster.train.stage:
  register: stage_result
