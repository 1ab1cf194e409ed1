//! Connection strings and certificates are accepted or refused as libpq would.

use std::process::Command;

use crate::support::cluster::Cluster;
use crate::support::environment::{TestEnvironment, run_command};

const CREATE_CERTIFICATES: &str = r#"
key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
sign() { openssl req -x509 $key -subj "/CN=$2" -CA ca.crt -CAkey ca.key -keyout $1.key -out $1.crt -addext basicConstraints=CA:FALSE; }
sign instance project:instance && sign named localhost && sign client postgres && sign stranger other &&
openssl req -x509 $key -subj /CN=localhost -keyout self.key -out self.crt &&
openssl req -new $key -subj /CN=localhost -keyout old.key -out old.csr &&
openssl x509 -req -in old.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out old.crt &&
echo "*:*:*:postgres:$(cat password)" > passfile && chmod 600 passfile *.key
"#;

fn run_shell(cluster: &Cluster, script: &str) {
    let output = run_command(Command::new("sh").args(["-c", script]).current_dir(cluster.directory.path()), b"");
    assert_eq!(output.exit_code, 0, "{}", output.stderr);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn connects_where_psql_does() {
    let cluster = Cluster::start();
    cluster.create_environment("desk").run_ok(&["db", "init"]);
    run_shell(&cluster, CREATE_CERTIFICATES);
    // Each server has its certificate, its rule in `pg_hba.conf`, and URLs with whether they connect.
    let tls_only = "hostssl all all all scram-sha-256";
    let servers: [(_, _, &[_]); 6] = [
        (
            "instance",
            tls_only,
            &[
                ("127.0.0.1:PORT/desk?sslmode=verify-ca&sslrootcert=DIR/ca.crt", true),
                ("127.0.0.1:PORT/desk?sslmode=verify-ca&sslrootcert=DIR/self.crt", false),
                ("localhost:PORT/desk?sslmode=verify-full&sslrootcert=DIR/ca.crt", false),
                ("127.0.0.1:PORT/desk?application_name=tunnel", true),
                ("127.0.0.1:PORT/desk?sslmode=require", true),
                ("127.0.0.1:PORT/desk?sslmode=disable", false),
            ],
        ),
        (
            "named",
            tls_only,
            &[
                ("localhost:PORT/desk?sslmode=verify-full&sslrootcert=DIR/ca.crt", true),
                ("db.invalid:PORT/desk?hostaddr=127.0.0.1&sslmode=verify-ca&sslrootcert=DIR/ca.crt", true),
                ("db.invalid:PORT/desk?hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert=DIR/ca.crt", false),
            ],
        ),
        (
            "self",
            tls_only,
            &[
                ("localhost:PORT/desk?sslmode=verify-full&sslrootcert=DIR/self.crt", true),
                ("localhost:PORT/desk?sslmode=require&sslrootcert=DIR/ca.crt", false),
            ],
        ),
        (
            "old",
            tls_only,
            &[
                ("localhost:PORT/desk?sslmode=verify-full&sslrootcert=DIR/ca.crt", true),
                ("localhost:PORT/desk?sslmode=verify-ca&sslrootcert=DIR/self.crt", false),
            ],
        ),
        (
            "named",
            "hostssl all all all cert",
            &[
                ("localhost:PORT/desk?sslmode=require&sslcert=DIR/client.crt&sslkey=DIR/client.key", true),
                ("localhost:PORT/desk?sslmode=require&sslcert=DIR/stranger.crt&sslkey=DIR/stranger.key", false),
                ("localhost:PORT/desk?sslmode=require", false),
            ],
        ),
        (
            "named",
            "hostnossl all all all scram-sha-256\nlocal all all scram-sha-256",
            &[
                ("/desk?host=DIR&port=PORT", true),
                ("/desk?host=DIR/absent,127.0.0.1&port=PORT&target_session_attrs=read-write", true),
                ("127.0.0.1:PORT,localhost:PORT/desk?sslmode=prefer", true),
                ("127.0.0.1:PORT/desk?target_session_attrs=read-only", false),
            ],
        ),
    ];
    for (certificate, rule, urls) in servers {
        let settings = "echo \"ssl_ca_file = '$PWD/ca.crt'\" >> data/postgresql.conf";
        run_shell(
            &cluster,
            &format!(
                "cat {certificate}.crt > server.crt; cat {certificate}.key > server.key; echo '{rule}' > data/pg_hba.conf; {settings}"
            ),
        );
        cluster.run_subcommand("restart", &[]);
        for (url, should_connect) in urls {
            let url =
                format!("postgres://postgres@{url}&passfile=DIR/passfile").replace("PORT", &cluster.port.to_string());
            let env = TestEnvironment {
                db_location: url.replace("DIR", cluster.directory.path().to_str().unwrap()),
                ..TestEnvironment::new_sqlite()
            };
            let mut psql = Command::new("psql");
            psql.args(["-w", "-c", "SELECT 1", &env.db_location]).env_clear().envs(env.build_env_vars());
            let outputs = [run_command(&mut psql, b""), env.run(&["queue"])];
            assert_eq!(
                outputs.each_ref().map(|output| output.exit_code == 0),
                [*should_connect; 2],
                "{url}: {}{}",
                outputs[0].stderr,
                outputs[1].stderr
            );
        }
    }
}
