{{- if eq .Values.mode "bundled-kafka" }}
{{- $namespace := include "moorage.namespace" $ }}
apiVersion: v1
kind: ConfigMap
metadata: {{ include "moorage.metadata" (list $ "moorage-kafka") }}
data:
  server.properties: |
    node.id=1
    process.roles=broker,controller
    # A folder within the volume, whose root may hold lost+found.
    log.dirs=/var/lib/kafka/data/log

    # The broker reaches itself on loopback, so it needs neither DNS nor a network policy to start.
    listeners=CLIENTS://0.0.0.0:9092,CONTROLLER://127.0.0.1:9093,BROKER://127.0.0.1:9094
    advertised.listeners=CLIENTS://moorage-kafka.{{ $namespace }}.svc:9092,BROKER://127.0.0.1:9094
    listener.security.protocol.map=CLIENTS:PLAINTEXT,CONTROLLER:PLAINTEXT,BROKER:PLAINTEXT
    inter.broker.listener.name=BROKER
    controller.listener.names=CONTROLLER
    controller.quorum.voters=1@127.0.0.1:9093

    offsets.topic.num.partitions=1
    offsets.topic.replication.factor=1
    transaction.state.log.num.partitions=1
    transaction.state.log.replication.factor=1
    transaction.state.log.min.isr=1
    auto.create.topics.enable=false
    group.initial.rebalance.delay.ms=0
{{- end }}
