<!-- Left to itself, the cluster connector logs each of ZooKeeper's packets. -->
<configuration>
  <root level="OFF"/>
</configuration>
