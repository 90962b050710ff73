# A pod whose own image is unchanged: an init container gives it the agent.
# Put your own registry and tag in the agent image's name, and your own program in place of `train`.
apiVersion: v1
kind: Pod
metadata:
  name: train
spec:
  restartPolicy: Never
  initContainers:
    - name: warplight
      image: localhost/warplight-agent:dev
      command: [cp, /usr/lib/libwarplight.so, /warplight/]
      volumeMounts:
        - { name: warplight-agent, mountPath: /warplight }
  containers:
    - name: train
      image: localhost/your-program:dev
      env:
        - { name: LD_PRELOAD, value: /warplight/libwarplight.so }
        - { name: CUDA_INJECTION64_PATH, value: /warplight/libwarplight.so }
        - { name: NVTX_INJECTION64_PATH, value: /warplight/libwarplight.so }
        - { name: WARPLIGHT_COLLECTOR, value: /run/warplight/collector.sock }
        - { name: WARPLIGHT_LABELS, value: service=train }
        - name: POD_NAME
          valueFrom: { fieldRef: { fieldPath: metadata.name } }
        - name: POD_NAMESPACE
          valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
      resources:
        limits: { nvidia.com/gpu: "1" }
      volumeMounts:
        - { name: warplight-agent, mountPath: /warplight, readOnly: true }
        # The directory and not the socket, which a restarted collector makes anew.
        - { name: warplight-socket, mountPath: /run/warplight, readOnly: true }
  volumes:
    - name: warplight-agent
      emptyDir: {}
    - name: warplight-socket
      hostPath: { path: /run/warplight, type: DirectoryOrCreate }
