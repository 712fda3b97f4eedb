"""Apache Kafka with ACLs, and a listener for each authentication method."""

import trustme
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)
from cryptography.hazmat.primitives import serialization

from streams.admin.embedded_broker import HOST, find_free_port
from streams.kafka.connection import Connection
from tests.brokers.apache import ApacheKafka
from tests.brokers.certificates import SERVER_NAMES, write_minimal_certificates

USER = "shop"
# Contains quotes, a space and an equals sign, to test the escaping in every layer.
PASSWORD = "s3cret 'pass=word'"
SCRAM_PASSWORD = "s3cret-scram"
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")


class SecureKafka(ApacheKafka):
    """`address` is a PLAINTEXT listener on which the test is a superuser.

    On `listener_addresses[protocol]`, USER has only the permissions from `grant_permissions`.
    `tls_addresses[name]` require no authentication, and present the certificates of `SERVER_NAMES`.
    """

    def __init__(self, directory):
        authority = trustme.CA()
        client = authority.issue_cert(f"{USER}.example", common_name=USER)
        server = authority.issue_cert(HOST)
        pems = {
            "ca": authority.cert_pem.bytes(),
            "other-ca": trustme.CA().cert_pem.bytes(),
            "client-cert": client.cert_chain_pems[0].bytes(),
            "client-key": _encode_pkcs8(
                client, serialization.BestAvailableEncryption(PASSWORD.encode())
            ),
            "server": _encode_pkcs8(server, serialization.NoEncryption())
            + server.cert_chain_pems[0].bytes(),
        }
        self.pem_paths = {name: str(directory / f"{name}.pem") for name in pems}
        for name, pem in pems.items():
            (directory / f"{name}.pem").write_bytes(pem)
        protocols = ("SSL", "SASL_SSL", "SASL_PLAINTEXT")
        self.listener_addresses = {protocol: f"{HOST}:{find_free_port()}" for protocol in protocols}
        protocol_map = [f"{protocol}:{protocol}" for protocol in (*protocols, "PLAINTEXT")]
        self.pem_paths |= write_minimal_certificates(directory)
        self.tls_addresses = {server: f"{HOST}:{find_free_port()}" for server in SERVER_NAMES}
        protocol_map += [f"{server.upper()}:SSL" for server in SERVER_NAMES]
        listeners = self.listener_addresses | {
            name.upper(): self.tls_addresses[name] for name in SERVER_NAMES
        }
        properties = {
            "listener.security.protocol.map": ",".join([*protocol_map, "CONTROLLER:PLAINTEXT"]),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.pem_paths["server"],
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.pem_paths["ca"],
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": ",".join(MECHANISMS),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "ssl.principal.mapping.rules": "RULE:.*CN=([^,]*).*/$1/,DEFAULT",
        }
        for name in SERVER_NAMES:
            properties[f"listener.name.{name}.ssl.keystore.location"] = self.pem_paths[name]
        for listener in ("sasl_ssl", "sasl_plaintext"):
            for mechanism in MECHANISMS:
                login_module = (
                    f'plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
                    if mechanism == "PLAIN"
                    else "scram.ScramLoginModule required;"
                )
                key = f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config"
                properties[key] = f"org.apache.kafka.common.security.{login_module}"
        super().__init__(
            directory,
            properties=properties,
            listeners=[f"{name}://{address}" for name, address in listeners.items()],
            format_options=[
                f"--add-scram={mechanism}=[name={USER},password={SCRAM_PASSWORD}]"
                for mechanism in MECHANISMS[1:]
            ],
        )

    def get_login_settings(self, name, protocol="SASL_SSL", mechanism="PLAIN"):
        """Return the settings with which USER connects, as keyword arguments of `Connection`."""
        settings = {"broker": self.listener_addresses[protocol], "name": name}
        if protocol != "SASL_PLAINTEXT":
            settings["tls_ca_file"] = self.pem_paths["ca"]
        if protocol == "SSL":
            settings["tls_cert_file"] = self.pem_paths["client-cert"]
            settings["tls_key_file"] = self.pem_paths["client-key"]
            settings["tls_key_password"] = PASSWORD
        else:
            settings["sasl_mechanism"] = mechanism
            settings["sasl_username"] = USER
            settings["sasl_password"] = PASSWORD if mechanism == "PLAIN" else SCRAM_PASSWORD
        return settings

    def grant_permissions(self, prefix, permissions):
        """Grant USER `permissions`, such as {"TOPIC": ["READ"]}, on names with `prefix`."""
        bindings = [
            AclBinding(
                ResourceType[resource],
                prefix,
                ResourcePatternType.PREFIXED,
                f"User:{USER}",
                "*",
                AclOperation[operation],
                AclPermissionType.ALLOW,
            )
            for resource, operations in permissions.items()
            for operation in operations
        ]
        admin = Connection(self.address).connect_admin()
        for future in admin.create_acls(bindings).values():
            future.result()


def _encode_pkcs8(certificate, encryption):
    """Encode the private key as PKCS #8, the only format that Java reads."""
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
    )
