//! The table of formats. A row has the names that `--input` takes, how its lines are read, where the
//! common names are if not in their usual fields, and a sample. Most rows are read by a template, in
//! the language of `--log-format`. Detection gives a line to the first row that reads it.

use std::sync::OnceLock;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use super::common::{Alias, MILLISECONDS, Rule::*};
use super::parsers::{Template, Wrapper};
use crate::value::position_of;

#[derive(Debug)]
pub struct KnownFormat {
    /// Its name, which stores keep, and then others for it.
    pub names: &'static [&'static str],
    pub about: &'static str,
    pub reads: Reads,
    pub aliases: &'static [Alias],
    pub sample: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reads {
    /// By a template.
    Lines(&'static str),
    /// By a template, for entries that may go on in lines without a timestamp.
    Entries(&'static str),
    /// As `combined`, and what follows the user agent by a template.
    AfterAccess(&'static str),
    Access,
    App,
    Csv,
    Json,
    Listed,
    Logfmt,
    Ltsv,
    Syslog,
    Wrapped(Wrapper),
}

pub static KNOWN_FORMATS: [KnownFormat; 27] = [
    KnownFormat {
        names: &["json"],
        about: "One JSON object a line",
        reads: Reads::Json,
        aliases: &[],
        sample: r#"{"ts":1772359200.5,"request":{"client_ip":"203.0.113.7","method":"GET","host":"example.com","uri":"/shop?p=1"},"status":200,"size":512,"duration":0.25}"#,
    },
    KnownFormat {
        names: &["combined"],
        about: "Apache's and nginx's common, combined and vhost_combined",
        reads: Reads::Access,
        aliases: &[],
        sample: r#"example.com:443 203.0.113.7 - ann [01/Mar/2026:10:00:00 +0000] "GET /shop?p=1 HTTP/1.1" 200 512 "https://example.org/" "Demo/1.0 (X11)""#,
    },
    KnownFormat {
        names: &["logfmt"],
        about: "name=value pairs",
        reads: Reads::Logfmt,
        aliases: &[],
        sample: r#"ts=2026-03-01T10:00:00Z level=info remote_addr=203.0.113.7:4000 method=GET url="/shop?p=1" status=200"#,
    },
    KnownFormat {
        names: &["nginx-timed"],
        about: "nginx's `combined` or `main`, ending in seconds with three decimals",
        reads: Reads::AfterAccess(
            r#"$(${request_time:seconds}$|"$http_x_forwarded_for" ${request_time:seconds}$)"#,
        ),
        aliases: &[],
        sample: r#"203.0.113.7 - - [01/Mar/2026:10:00:00 +0000] "GET /shop?p=1 HTTP/1.1" 200 512 "https://example.org/" "Demo/1.0 (X11)" "198.51.100.9" 0.250"#,
    },
    KnownFormat {
        names: &["nginx"],
        about: "nginx's `main`: combined, then X-Forwarded-For",
        reads: Reads::AfterAccess(r#""$http_x_forwarded_for""#),
        aliases: &[],
        sample: r#"203.0.113.7 - - [01/Mar/2026:10:00:00 +0000] "GET /shop?p=1 HTTP/1.1" 200 512 "https://example.org/" "Demo/1.0 (X11)" "198.51.100.9, 192.0.2.1""#,
    },
    KnownFormat {
        names: &["ingress-nginx"],
        about: "The ingress-nginx controller",
        reads: Reads::AfterAccess(
            "${request_length:number} ${request_time:number} [$proxy_upstream_name] $([$proxy_alternative_upstream_name] $)\
             $upstream_addr $upstream_response_length $upstream_response_time $upstream_status ${req_id:word}",
        ),
        aliases: &[],
        sample: r#"203.0.113.7 - - [01/Mar/2026:10:00:00 +0000] "GET /shop?p=1 HTTP/1.1" 200 512 "https://example.org/" "Demo/1.0 (X11)" 80 0.250 [shop-web-80] [] 192.0.2.8:80, 192.0.2.9:80 0, 512 0.050, 0.200 502, 200 5f0c"#,
    },
    KnownFormat {
        names: &["traefik"],
        about: "Traefik's common log format",
        reads: Reads::AfterAccess(
            r#"${request_count:number} $("$router"$|${router:word}$) $("$service_url"$|${service_url:word}$) ${duration_ms:number}ms"#,
        ),
        aliases: &[],
        sample: r#"203.0.113.7 - - [01/Mar/2026:10:00:00 +0000] "GET /shop?p=1 HTTP/1.1" 200 512 "https://example.org/" "Demo/1.0 (X11)" 41 "shop@docker" "http://192.0.2.8:80" 250ms"#,
    },
    KnownFormat {
        names: &["npm", "nginx-proxy-manager"],
        about: "Nginx Proxy Manager's `proxy` and `standard`",
        reads: Reads::Lines(concat!(
            "[$time_local] $($upstream_cache_status $upstream_status $status - ${request_method:word} $|$status - ${request_method:word} $)$scheme $host ",
            r#""$request_uri" [Client $remote_addr] [Length $body_bytes_sent] [Gzip $gzip_ratio] $([Sent-to $server] $)"#,
            r#""$http_user_agent" "$http_referer""#,
        )),
        aliases: &[],
        sample: r#"[01/Mar/2026:10:00:00 +0000] - 502, 200 200 - GET https example.com "/shop?p=1" [Client 203.0.113.7] [Length 512] [Gzip -] [Sent-to shop] "Demo/1.0 (X11)" "https://example.org/""#,
    },
    KnownFormat {
        names: &["envoy"],
        about: "Envoy's default format",
        reads: Reads::Lines(concat!(
            r#"escape=none '[$start_time] "$request" ${response_code:status} $response_flags ${bytes_received:number} "#,
            r#"${bytes_sent:number} ${duration_ms:number} $upstream_service_time "$x_forwarded_for" "$user_agent" "#,
            r#""$request_id" "$authority" "$upstream_host"'"#,
        )),
        aliases: &[],
        sample: r#"[2026-03-01T10:00:00.500Z] "GET /shop?p=1 HTTP/2" 200 - 0 512 250 249 "203.0.113.7" "Demo/1.0 (X11)" "5f0c" "example.com" "192.0.2.8:80""#,
    },
    KnownFormat {
        names: &["istio"],
        about: "Istio's default format for Envoy",
        reads: Reads::Lines(concat!(
            r#"escape=none '[$start_time] "$request" ${response_code:status} $response_flags "#,
            r#"$("$mixer_status" "$upstream_transport_failure_reason" ${bytes_received:number}$|"#,
            r#""$upstream_transport_failure_reason" ${bytes_received:number}$|"#,
            r#"$response_code_details $connection_termination_details "$upstream_transport_failure_reason" ${bytes_received:number}$) "#,
            r#"${bytes_sent:number} ${duration_ms:number} $upstream_service_time "$x_forwarded_for" "$user_agent" "#,
            r#""$request_id" "$authority" "$upstream_host" $upstream_cluster $upstream_local_address "#,
            r#"$downstream_local_address ${downstream_remote_address:address} ${requested_server_name:word}$( ${route_name:word}$)'"#,
        )),
        aliases: &[],
        sample: r#"[2026-03-01T10:00:00.500Z] "GET /shop?p=1 HTTP/1.1" 200 - via_upstream - "-" 0 512 250 249 "198.51.100.9" "Demo/1.0 (X11)" "5f0c" "example.com:80" "192.0.2.8:80" inbound|80|| 127.0.0.6:4100 192.0.2.8:80 203.0.113.7:4000 - default"#,
    },
    KnownFormat {
        names: &["haproxy"],
        about: "HAProxy's httplog, httpslog and tcplog, and its connection errors",
        reads: Reads::Lines(concat!(
            "escape=none '${client_ip:address}:${client_port:number} [$accept_date] $(${frontend:word} ${backend:word}/${server:word} ",
            "$(${tq:number}/${tw:number}/${tc:number}/${tr:number}/${ta:number} $status ${bytes_read:number} ",
            "$request_cookie $response_cookie $|${tw:number}/${tc:number}/${ta:number} ${bytes_read:number} $)",
            "$termination_state $actconn/$feconn/$beconn/$srv_conn/$retries $srv_queue/${backend_queue:number}",
            r#"$( {$request_headers}$)$( {$response_headers}$)$( "$request"$)$|${frontend:word}/${listener:word}: $message$)'"#,
        )),
        aliases: &[("duration", "ta", MILLISECONDS)],
        sample: r#"203.0.113.7:4000 [01/Mar/2026:10:00:00.500] web~ shop/s1 0/0/1/240/250 200 512 - - ---- 2/2/1/1/0 0/0 {example.com} "GET /shop?p=1 HTTP/1.1""#,
    },
    KnownFormat {
        names: &["squid"],
        about: "Squid's native format",
        reads: Reads::Lines(
            "escape=none '${time:number} ${elapsed:number} ${client_ip:address} ${result:word}/$status ${bytes:number} \
             $method $url $user ${hierarchy:word}/$peer ${content_type:word}'",
        ),
        aliases: &[
            ("duration", "elapsed", MILLISECONDS),
            ("vhost", "url", UrlHost),
        ],
        sample: "1772359200.500    250 203.0.113.7 TCP_MISS/200 512 GET http://example.com/shop?p=1 - HIER_DIRECT/192.0.2.8 text/html",
    },
    KnownFormat {
        names: &["alb"],
        about: "AWS Application Load Balancer",
        reads: Reads::Lines(concat!(
            "$type ${time:time} $elb ${client_ip:address}:${client_port:number} $target ${request_processing_time:number} ",
            "${target_processing_time:number} ${response_processing_time:number} ${elb_status_code:status} $target_status_code ",
            r#"$received_bytes $sent_bytes "$request" "$user_agent"$( $ssl_cipher $ssl_protocol $target_group_arn$( "$trace_id""#,
            r#"$( "$domain_name" "$chosen_cert_arn"$( $matched_rule_priority $request_creation_time "$actions_executed""#,
            r#"$( "$redirect_url"$( "$error_reason"$( "$target_port_list" "$target_status_code_list""#,
            r#"$( "$classification" "$classification_reason"$( ${conn_trace_id:word}$)$)$)$)$)$)$)$)$)"#,
        )),
        aliases: &[
            (
                "duration",
                "request_processing_time+target_processing_time+response_processing_time",
                Seconds,
            ),
            ("vhost", "request", RequestHost),
        ],
        sample: r#"https 2026-03-01T10:00:00.500000Z app/shop/5f0c 203.0.113.7:4000 192.0.2.8:80 0.001 0.248 0.001 200 200 80 512 "GET https://example.com:443/shop?p=1 HTTP/1.1" "Demo/1.0 (X11)" TLS_AES_128_GCM_SHA256 TLSv1.3 arn:group "Root=1-5f0c" "example.com" "arn:certificate" 0 2026-03-01T10:00:00.250000Z "forward" "-" "-" "192.0.2.8:80" "200" "-" "-" TID_5f0c"#,
    },
    KnownFormat {
        names: &["elb"],
        about: "AWS Classic Load Balancer",
        reads: Reads::Lines(concat!(
            "${time:time} $elb ${client_ip:address}:${client_port:number} $backend ${request_processing_time:number} ",
            "${backend_processing_time:number} ${response_processing_time:number} ${elb_status_code:status} $backend_status_code ",
            r#"$received_bytes $sent_bytes "$request"$( "$user_agent" $ssl_cipher ${ssl_protocol:word}$)"#,
        )),
        aliases: &[
            (
                "duration",
                "request_processing_time+backend_processing_time+response_processing_time",
                Seconds,
            ),
            ("vhost", "request", RequestHost),
        ],
        sample: r#"2026-03-01T10:00:00.500000Z shop 203.0.113.7:4000 192.0.2.8:80 0.00005 0.2499 0.00005 200 200 0 512 "GET http://example.com:80/shop?p=1 HTTP/1.1" "Demo/1.0 (X11)" - -"#,
    },
    KnownFormat {
        names: &["s3"],
        about: "Amazon S3 server access logs",
        reads: Reads::Lines(concat!(
            "escape=none '$bucket_owner ${bucket:word} [$time_local] ${remote_ip:address} $requester $request_id $operation $key ",
            r#"$("$request"$|${request:word}$) ${http_status:status} $error_code ${bytes_sent:number} ${object_size:number} "#,
            r#"${total_time:number} ${turn_around_time:number}$( $("$referer"$|${referer:word}$) $("$user_agent"$|${user_agent:word}$)"#,
            "$( $version_id$( $host_id $signature_version $cipher_suite $authentication_type $host_header $tls_version",
            "$( $access_point_arn$( ${acl_required:word}$)$)$)$)$)'",
        )),
        aliases: &[("duration", "total_time", MILLISECONDS)],
        sample: r#"5f0c5f0c shop [01/Mar/2026:10:00:00 +0000] 203.0.113.7 - 5F0C REST.GET.OBJECT shop "GET /shop?p=1 HTTP/1.1" 200 - 512 512 250 249 "https://example.org/" "Demo/1.0 (X11)" - aG9zdA== SigV4 TLS_AES_128_GCM_SHA256 AuthHeader example.com TLSv1.3 - -"#,
    },
    KnownFormat {
        names: &["w3c", "iis", "cloudfront"],
        about: "W3C extended logs with a `#Fields` line, as of IIS and CloudFront",
        reads: Reads::Listed,
        aliases: &[
            ("time", "date+time", InUtc),
            ("ip", "c-ip", Client),
            ("forwarded", "cs(X-Forwarded-For)", Forwarded),
            ("method", "cs-method", AsIs),
            ("url", "cs-uri-stem+cs-uri-query", StemAndQuery),
            ("url", "cs-uri cs-uri-stem", AsIs),
            ("path", "cs-uri-stem cs-uri", UrlPath),
            ("query", "cs-uri-query", UnlessDash),
            ("status", "sc-status", Status),
            ("bytes", "sc-bytes", AsIs),
            ("referer", "cs(Referer) cs(Referrer)", AsIs),
            ("agent", "cs(User-Agent)", WithSpaces),
            ("vhost", "x-host-header cs-host cs(Host)", WithoutPort),
            ("user", "cs-username", AsIs),
            ("duration", "time-taken", TimeTaken),
        ],
        sample: "#Version: 1.0\n\
            #Fields: date time cs-method cs-uri-stem cs-uri-query c-ip cs(User-Agent) cs(Referer) cs-host sc-status sc-bytes time-taken\n\
            2026-03-01 10:00:00 GET /shop p=1 203.0.113.7 Demo/1.0+(X11) https://example.org/ example.com 200 512 250",
    },
    KnownFormat {
        names: &["zeek"],
        about: "Zeek's tab-separated logs",
        reads: Reads::Listed,
        aliases: &[
            ("time", "ts", AsIs),
            ("ip", "id.orig_h", Client),
            ("url", "uri", AsIs),
            ("bytes", "response_body_len resp_bytes", AsIs),
        ],
        sample: "#separator \\x09\n\
            #fields\tts\tid.orig_h\tmethod\thost\turi\treferrer\tuser_agent\tresponse_body_len\tstatus_code\n\
            1772359200.500000\t203.0.113.7\tGET\texample.com\t/shop?p=1\thttps://example.org/\tDemo/1.0 (X11)\t512\t200",
    },
    KnownFormat {
        names: &["ltsv"],
        about: "Labeled tab-separated values",
        reads: Reads::Ltsv,
        aliases: &[("ip", "host", Client), ("url", "uri", AsIs)],
        sample: "time:[01/Mar/2026:10:00:00 +0000]\thost:203.0.113.7\tforwardedfor:198.51.100.9\treq:GET /shop?p=1 HTTP/1.1\t\
            status:200\tsize:512\treferer:https://example.org/\tua:Demo/1.0 (X11)\treqtime:0.250\tvhost:example.com",
    },
    KnownFormat {
        names: &["nginx-error"],
        about: "nginx's error log",
        reads: Reads::Entries(concat!(
            "escape=none '${time:time} [${level:word}] ${pid:number}#${tid:number}: $(*${connection:number} $)",
            r#"$($message, client: ${client:address}$(, server: $server$)$(, request: "$request"$)$(, subrequest: "$subrequest"$)"#,
            r#"$(, upstream: "$upstream"$)$(, host: "$host"$)$(, referrer: "$referrer"$)$|$message$)'"#,
        )),
        aliases: &[("ip", "client", Client)],
        sample: r#"2026/03/01 10:00:00 [error] 31#31: *40 no live upstreams, client: 203.0.113.7, server: _, request: "GET /shop?p=1 HTTP/1.1", upstream: "http://shop/", host: "example.com", referrer: "https://example.org/""#,
    },
    KnownFormat {
        names: &["apache-error"],
        about: "Apache's error log, of 2.4 and 2.2",
        reads: Reads::Entries(concat!(
            "escape=none '[${time:time}] [$(${module:word}:${level:word}] [pid ${pid:number}$(:tid ${tid:number}$)] ",
            "$([client ${client:address}:${client_port:number}] $|$cause: [client ${client:address}:${client_port:number}] $|$)",
            "$|${level:level}] $([client ${client:address}] $)$)$($message, referer$(:$) $referer$|$message$)'",
        )),
        aliases: &[("ip", "client", Client)],
        sample: "[Sun Mar 01 10:00:00.500000 2026] [authz_core:error] [pid 10:tid 14] [client 203.0.113.7:4000] AH01630: denied: /srv/shop, referer: https://example.org/",
    },
    KnownFormat {
        names: &["postgres", "postgresql"],
        about: "PostgreSQL's text log, with the default, Debian, pgBadger or RDS prefix",
        reads: Reads::Entries(concat!(
            "escape=none '${time:time}$( [${pid:number}$(-${line:number}$)] ",
            "$(${user:word}@${database:word} $|${client:address} ${user:word}@${database:word} $|$)",
            "$| [${pid:number}]: $([${line:number}-1] $)$(user=$user,db=$database$(,app=$application,client=$client$) $)",
            "$|:$(${client:address}(${client_port:number})$|[local]$|$):$user@$database:[${pid:number}]:$)${level:word}:  $message'",
        )),
        aliases: &[
            ("ip", "client", Client),
            ("duration", "message", StatementDuration),
        ],
        sample: "2026-03-01 11:00:00.500 CET [120] ann@shop LOG:  duration: 250.000 ms  statement: SELECT 1",
    },
    KnownFormat {
        names: &["app", "java", "python", "go", "php"],
        about: "A timestamp, a level and a message, as Java, Python, Go and PHP write them",
        reads: Reads::App,
        aliases: &[],
        sample: "2026-03-01 10:00:00,500 [main] ERROR no stock",
    },
    KnownFormat {
        names: &["csv", "tsv"],
        about: "A table with a header, separated by commas, semicolons, tabs or bars",
        reads: Reads::Csv,
        aliases: &[],
        sample: "Timestamp,Client IP,URL,Status\n2026-03-01T10:00:00Z,203.0.113.7,/shop?p=1,200",
    },
    KnownFormat {
        names: &["syslog"],
        about: "Envelope: classic, high-precision and RFC 5424 syslog",
        reads: Reads::Syslog,
        aliases: &[],
        sample: "<4>2026-03-01T10:00:00.500000+00:00 gate kernel: [7.5] DROP IN=eth0 OUT= SRC=203.0.113.7 DPT=22",
    },
    KnownFormat {
        names: &["cri"],
        about: "Envelope: Kubernetes container logs",
        reads: Reads::Wrapped(Wrapper::Cri),
        aliases: &[],
        sample: "2026-03-01T10:00:00.500000000Z stdout F ready",
    },
    KnownFormat {
        names: &["docker"],
        about: "Envelope: Docker's json-file logs",
        reads: Reads::Wrapped(Wrapper::Docker),
        aliases: &[],
        sample: r#"{"log":"ready\n","stream":"stdout","time":"2026-03-01T10:00:00.500000000Z"}"#,
    },
    KnownFormat {
        names: &["compose"],
        about: "Envelope: what `docker compose logs` prints, also with colours or `-t`",
        reads: Reads::Wrapped(Wrapper::Compose),
        aliases: &[],
        sample: "web-1  | 2026-03-01T10:00:00.500000000Z ready",
    },
];

impl KnownFormat {
    pub fn named(name: &str) -> Option<&'static KnownFormat> {
        (KNOWN_FORMATS.iter()).find(|row| position_of(row.names, name).is_some())
    }

    pub fn name(&self) -> &'static str {
        self.names[0]
    }

    /// Parsed when first asked for, so that a run pays only for the formats that it tries.
    pub fn template(&self) -> Option<&'static Template> {
        static PARSED: [OnceLock<Template>; KNOWN_FORMATS.len()] = [const { OnceLock::new() }; _];
        let (Reads::Lines(text) | Reads::Entries(text) | Reads::AfterAccess(text)) = self.reads
        else {
            return None;
        };
        let index = KNOWN_FORMATS
            .iter()
            .position(|row| row.names == self.names)?;
        let parse = || Template::parse(text).expect("the table's templates are tested");
        Some(PARSED[index].get_or_init(parse))
    }
}

/// A row that has a template, stored and compared by its name.
#[derive(Clone, Copy, Debug)]
pub struct TableRow(pub &'static KnownFormat);

impl PartialEq for TableRow {
    fn eq(&self, other: &TableRow) -> bool {
        self.0.name() == other.0.name()
    }
}

impl Eq for TableRow {}

impl Serialize for TableRow {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.0.name())
    }
}

impl<'de> Deserialize<'de> for TableRow {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<TableRow, D::Error> {
        let name = String::deserialize(from)?;
        let row = KnownFormat::named(&name).map(TableRow);
        row.ok_or_else(|| Error::custom(format_args!("no format `{name}`")))
    }
}
