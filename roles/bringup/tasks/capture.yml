---
- name: Ask the servers
  ansible.builtin.import_role:
    name: npuops.ascend.discover
    tasks_from: capture

- name: Write the archive
  npuops.ascend._archive:
    output_dir: "{{ ascend_output_dir or 'ascend-out' }}"
  run_once: true # noqa: run-once[task]
