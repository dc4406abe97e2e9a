---
- name: Write the launch files
  tags: [launch]
  vars:
    _ascend_parts: [rank_table, launch]
  block:
    - name: Discover and plan
      ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: plan}

    - name: Write the files
      ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: write}

    - name: Report
      ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: report}
