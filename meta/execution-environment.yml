---
# What the controller needs beside ansible-core, for ansible-builder.
version: 1
dependencies:
  python: meta/ee-requirements.txt
