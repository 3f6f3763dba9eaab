---
- name: Find the hosts that answer
  muster.train._node_ping:
  register: _job_pinged
  failed_when: false

# With none left the play would end green, so then they all stay, and the launch says why it cannot start.
- name: Go on without those that do not
  ansible.builtin.meta: end_host
  when:
    - not _job_pinged.answers | default(false)
    - true in ansible_play_hosts | map('extract', hostvars, '_job_pinged') | map(attribute='answers', default=false)
