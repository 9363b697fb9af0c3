#!/usr/bin/env bash
# Stands in for Kafka's bin/ scripts, which the Maven jars lack. Its own name picks the tool.
set -euo pipefail

kafka_home=$(cd "$(dirname "$0")/.." && pwd)
tools=org.apache.kafka.tools
options=(-Xmx256m -Dorg.slf4j.simpleLogger.defaultLogLevel=error)

# Tools move from Scala to Java release by release.
moved() { if grep -q "org/apache/kafka/tools/$1.class" "$kafka_home"/libs/kafka-tools-[0-9]*.jar
  then echo "$tools.$1"; else echo "kafka.admin.$1"; fi; }

case $(basename "$0" .sh) in
  kafka-acls) main=$(moved AclCommand) ;;
  kafka-broker-api-versions) main=$(moved BrokerApiVersionsCommand) ;;
  kafka-cluster) main=$tools.ClusterTool ;;
  kafka-configs) main=$(moved ConfigCommand) ;;
  kafka-leader-election) main=$tools.LeaderElectionCommand ;;
  kafka-log-dirs) main=$tools.LogDirsCommand ;;
  kafka-producer-perf-test) main=$tools.ProducerPerformance ;;
  kafka-reassign-partitions) main=$tools.reassign.ReassignPartitionsCommand ;;
  kafka-storage) main=kafka.tools.StorageTool ;;
  kafka-topics) main=$tools.TopicCommand ;;
  kafka-server-start)
    main=kafka.Kafka
    options=(-Xmx512m -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -Dorg.slf4j.simpleLogger.showDateTime=true)
    ;;
  *) echo "no such Kafka tool: $0" >&2; exit 2 ;;
esac

if [[ -n ${RACKPLAN_CLASS_LISTS:-} ]]; then
  options+=(-XX:DumpLoadedClassList="$RACKPLAN_CLASS_LISTS/$$.classes")
elif [[ -e $kafka_home/classes.jsa ]]; then
  options+=(-XX:SharedArchiveFile="$kafka_home/classes.jsa")
fi

# These JVMs are short-lived and share few cores, so they get the cheapest compiler and collector.
exec java -Xlog:disable -Xshare:auto -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData \
  "${options[@]}" -cp "$kafka_home/libs/*" "$main" "$@"
