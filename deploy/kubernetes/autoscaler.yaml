apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: tokenwire
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: tokenwire
  minReplicas: 2
  maxReplicas: 16
  metrics:
    # Of the one core requested, which is all that a pod's event loop can use.
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 70
