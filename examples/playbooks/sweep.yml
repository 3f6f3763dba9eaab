---
# A playbook of one's own: trains once at each learning rate, and shows how each run ended.
#
#   ansible-playbook sweep.yml -i inventory.yml
#
# A run that has succeeded is not repeated, so after an interruption the same command goes on where it was.
- name: Sweep the learning rate
  hosts: "{{ query('muster.train.hosts', 'master', 'workers') }}"
  gather_facts: false
  vars:
    rates: ["1e-3", "3e-3"]
    job_name: sweep-{{ rate }}
    job_args: [--lr, "{{ rate }}"]
    job_wait: true
    logs_rank: 0
    logs_lines: 1
  tasks:
    - name: Train
      ansible.builtin.include_role:
        name: muster.train.torchrun
      loop: "{{ rates }}"
      loop_control:
        loop_var: rate

    - name: Read each run's last line
      muster.train.job_logs:
      loop: "{{ rates }}"
      loop_control:
        loop_var: rate
      when: inventory_hostname == job_result.nodes[0].host
      register: endings

    - name: Compare
      ansible.builtin.debug:
        msg: "{{ dict(rates | zip(endings.results | map(attribute='lines') | map('join'))) }}"
      when: endings is not skipped
