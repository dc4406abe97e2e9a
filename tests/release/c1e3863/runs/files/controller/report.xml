<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="npuops.ascend.check" tests="15" failures="0" errors="0" skipped="0">
  <testsuite name="check" timestamp="2027-01-02T10:55:25" tests="5" failures="0" errors="0" skipped="0">
    <testcase classname="check" name="cluster" />
    <testcase classname="check" name="job running" />
    <testcase classname="check" name="job succeeded" />
    <testcase classname="check" name="job failed" />
    <testcase classname="check" name="job stopped" />
  </testsuite>
  <testsuite name="node1" timestamp="2027-01-02T10:55:25" tests="5" failures="0" errors="0" skipped="0">
    <testcase classname="node1" name="server" />
    <testcase classname="node1" name="NPU 0" />
    <testcase classname="node1" name="NPU 1" />
    <testcase classname="node1" name="NPU 2" />
    <testcase classname="node1" name="NPU 3" />
  </testsuite>
  <testsuite name="node2" timestamp="2027-01-02T10:55:25" tests="5" failures="0" errors="0" skipped="0">
    <testcase classname="node2" name="server" />
    <testcase classname="node2" name="NPU 0" />
    <testcase classname="node2" name="NPU 1" />
    <testcase classname="node2" name="NPU 2" />
    <testcase classname="node2" name="NPU 3" />
  </testsuite>
</testsuites>
