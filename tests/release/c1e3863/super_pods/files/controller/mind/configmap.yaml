# Written by npuops.ascend; edits are overwritten.
apiVersion: v1
kind: ConfigMap
metadata:
  name: rings-config-mind
data:
  hccl.json: |
    {
      "status": "completed",
      "version": "1.0",
      "server_count": "2",
      "server_list": [
        {
          "server_id": "10.0.0.11",
          "host_ip": "10.0.0.11",
          "container_ip": "10.0.0.11",
          "pod_ip": "10.0.0.11",
          "device": [
            {
              "device_id": "12",
              "device_ip": "10.20.1.13",
              "rank_id": "0"
            },
            {
              "device_id": "13",
              "device_ip": "10.20.1.14",
              "rank_id": "1"
            },
            {
              "device_id": "14",
              "device_ip": "10.20.1.15",
              "rank_id": "2"
            },
            {
              "device_id": "15",
              "device_ip": "10.20.1.16",
              "rank_id": "3"
            }
          ]
        },
        {
          "server_id": "10.0.0.12",
          "host_ip": "10.0.0.12",
          "container_ip": "10.0.0.12",
          "pod_ip": "10.0.0.12",
          "device": [
            {
              "device_id": "12",
              "device_ip": "10.20.2.13",
              "rank_id": "4"
            },
            {
              "device_id": "13",
              "device_ip": "10.20.2.14",
              "rank_id": "5"
            },
            {
              "device_id": "14",
              "device_ip": "10.20.2.15",
              "rank_id": "6"
            },
            {
              "device_id": "15",
              "device_ip": "10.20.2.16",
              "rank_id": "7"
            }
          ]
        }
      ]
    }
