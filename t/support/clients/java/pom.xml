<!-- Only a list of jars for scripts/deps, which sets canal.version. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>canald</groupId>
  <artifactId>test-client</artifactId>
  <version>1</version>
  <properties>
    <canal.version>1.1.8</canal.version>
  </properties>
  <dependencies>
    <dependency>
      <groupId>com.alibaba.otter</groupId>
      <artifactId>canal.client</artifactId>
      <version>${canal.version}</version>
    </dependency>
    <dependency>
      <groupId>com.alibaba.otter</groupId>
      <artifactId>canal.protocol</artifactId>
      <version>${canal.version}</version>
    </dependency>
  </dependencies>
</project>
