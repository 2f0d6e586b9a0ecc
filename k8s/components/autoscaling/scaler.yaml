# Queue lengths would not do: a worker takes each assignment off its queue at once.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: worker}
spec:
  scaleTargetRef: {name: worker}
  minReplicaCount: 2
  maxReplicaCount: 20
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.codedcast.svc:9090
        query: max(avg_over_time(codedcast_backlog[1m]))
        threshold: "1"  # Tasks for each worker.
