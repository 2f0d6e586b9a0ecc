apiVersion: apps/v1
kind: Deployment
metadata: {name: broker}
spec:
  template:
    spec:
      initContainers:
        - name: accounts
          env: [{name: CODEDCAST_AT, value: "amqps://broker"}]
      containers:
        - name: main
          ports:
            - {containerPort: 5672, $patch: delete}
            - {name: amqp, containerPort: 5671}
          volumeMounts:
            - {name: config, mountPath: /etc/rabbitmq/conf.d/30-tls.conf, subPath: tls.conf}
            - {name: tls, mountPath: /tls}
      volumes: [{name: tls, secret: {secretName: broker-tls}}]
