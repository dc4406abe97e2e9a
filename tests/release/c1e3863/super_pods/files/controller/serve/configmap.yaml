# Written by npuops.ascend; edits are overwritten.
apiVersion: v1
kind: ConfigMap
metadata:
  name: rings-config-serve
data:
  hccl.json: |
    {
      "status": "completed",
      "version": "1.2",
      "server_count": "2",
      "server_list": [
        {
          "server_id": "10.0.0.11",
          "host_ip": "10.0.0.11",
          "container_ip": "10.0.0.11",
          "pod_ip": "10.0.0.11",
          "device": [
            {
              "device_id": "8",
              "super_device_id": "1048584",
              "device_ip": "10.20.1.9",
              "rank_id": "0"
            },
            {
              "device_id": "9",
              "super_device_id": "1114121",
              "device_ip": "10.20.1.10",
              "rank_id": "1"
            },
            {
              "device_id": "10",
              "super_device_id": "1310730",
              "device_ip": "10.20.1.11",
              "rank_id": "2"
            },
            {
              "device_id": "11",
              "super_device_id": "1376267",
              "device_ip": "10.20.1.12",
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
              "device_id": "8",
              "super_device_id": "5242888",
              "device_ip": "10.20.2.9",
              "rank_id": "4"
            },
            {
              "device_id": "9",
              "super_device_id": "5308425",
              "device_ip": "10.20.2.10",
              "rank_id": "5"
            },
            {
              "device_id": "10",
              "super_device_id": "5505034",
              "device_ip": "10.20.2.11",
              "rank_id": "6"
            },
            {
              "device_id": "11",
              "super_device_id": "5570571",
              "device_ip": "10.20.2.12",
              "rank_id": "7"
            }
          ]
        }
      ],
      "super_pod_list": [
        {
          "super_pod_id": "0",
          "server_list": [
            {
              "server_id": "10.0.0.11"
            },
            {
              "server_id": "10.0.0.12"
            }
          ]
        }
      ]
    }
