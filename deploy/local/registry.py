"""Apicurio, a schema registry that speaks Confluent's API."""

import re

from deploy.local import maven, programs
from deploy.local.ports import HOST
from deploy.local.server import Server

ARTIFACT = "io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all"

JVM_FLAGS = "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"


class RegistryServer(Server):
    """Its schemas are kept in `directory`, so they outlast a restart."""

    name = "Apicurio"
    ready_line = re.compile(rb"started in")

    @property
    def url(self) -> str:
        return f"http://{self.address}/apis/ccompat/v6"

    def _prepare(self) -> list[str]:
        (jar,) = maven.unpacked(self.name, ARTIFACT).glob("*-runner.jar")
        settings = {
            "quarkus.http.host": HOST,
            "quarkus.http.port": self.port,
            "quarkus.datasource.jdbc.url": f"jdbc:h2:file:{self.directory}/data;WRITE_DELAY=0",
            "java.net.preferIPv4Stack": "true",
        }
        properties = [f"-D{name}={value}" for name, value in settings.items()]
        return [str(programs.find("java")), *JVM_FLAGS, *properties, "-jar", str(jar)]
