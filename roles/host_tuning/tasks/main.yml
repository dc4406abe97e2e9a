---
- name: Tune the hosts
  tags: [host_tuning]
  vars:
    _ascend_parts: [host_tuning]
  block:
    - name: Discover and plan
      ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: plan}

    - name: Configure the servers
      ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: configure}

    - name: Report
      ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: report}
