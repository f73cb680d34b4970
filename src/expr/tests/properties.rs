use fastrand::Rng;
use fearless_simd::{Level, dispatch};

use super::*;

const TEMPLATE: &str = r#"$remote_addr - $remote_user [$time_local] "$request" $status $bytes_sent "$http_referer" "$http_user_agent""#;

/// For each format: its flags, an opening whose last line is a record, and its names.
const FORMATS: [(&[&str], &str, &str); 12] = [
    (
        &[],
        ACCESS,
        "vhost,ip,user,time,request,method,url,path,query,protocol,status,bytes,referer,agent",
    ),
    (
        &["--log-format", TEMPLATE],
        ACCESS,
        "ip,time,method,path,query,status,agent",
    ),
    (
        &[
            "--log-format",
            "$upstream_addr $time_local $request $host$request_uri",
        ],
        "a, b : c 17/May/2015:10:05:03 +0000 GET / HTTP/1.1 h/x?y",
        "upstream_addr,method,path",
    ),
    (
        &[],
        r#"{"a":{"b":["x\u00e9"],"c":1.5e3},"__REALTIME_TIMESTAMP":"1706706309000000","m":[1,2],"a.d":"\ud83d\ude00"}"#,
        "a,a.b,a.b.0,a.c,a.d,m",
    ),
    (
        &[],
        r#"ts=2024-01-31T12:00:00.5+01:00 a="x \"y\"" b=10.0.0.1 c="#,
        "a,b,c,ts",
    ),
    (
        &[],
        "<34>Feb  5 16:19:38 web sshd[12]: from fe80::1 0x1f",
        "time,host,program,pid,message",
    ),
    (
        &[],
        r#"<165>1 2003-10-11T22:14:15Z web app 1 ID [a b="c"] hi"#,
        "time,host,program,pid,message",
    ),
    (
        &[],
        "date;a;n\nWed, 31 Jan 2024 1:05:09 PM; \"x\"\"y\" ;1.234,5",
        "date,a,n",
    ),
    (
        &[],
        "2024-01-31T12:00:00Z stdout F a=1 b=2",
        "a,b,stream,log",
    ),
    (
        &[],
        r#"{"log":"{\"a\":1}\n","stream":"stdout","time":"2024-01-31T12:00:00Z"}"#,
        "a,stream,log",
    ),
    (&["-q"], ACCESS, "1,4,6,10"),
    (&["-p", ", *"], "a, 1706706309.5,c", "1,2,3"),
];

fn view_of(flags: &[&str], opening: &str) -> (Arc<ViewSpec>, Format) {
    let spec = spec(flags);
    let format = format_of(&spec, opening.as_bytes()).unwrap();
    (Arc::new(spec), format)
}

#[test]
fn damaged_lines_never_panic_and_no_view_is_affected_by_another() {
    let mut rng = Rng::with_seed(3);
    for (flags, opening, names) in FORMATS {
        let view = |more: &[&str]| view_of(&[flags, more].concat(), opening);
        let views: Vec<_> = (names.split(','))
            .flat_map(|name| {
                let transformed = format!(
                    "{name}|mask,{name}|route|lower,{name}|cidr,{name}|param(a),{name}|template"
                );
                [
                    view(&["-k", name]),
                    view(&["-k", &transformed]),
                    view(&["--sum", name]),
                    view(&["--time", name]),
                    view(&[
                        "-k",
                        &transformed,
                        "--where",
                        &format!("{name}|mask~n"),
                        "-v",
                        "0 ",
                    ]),
                ]
            })
            .collect();
        let last = opening.lines().last().unwrap();
        let lines: Vec<_> = (0..1_000).map(|_| damage(&mut rng, last)).collect();
        assert_independent(&views, &lines, &mut rng);
    }
}

#[test]
fn lines_that_repeat_in_a_block_fare_as_each_does_by_itself() {
    let mut rng = Rng::with_seed(4);
    for (flags, opening, names) in FORMATS {
        let view = |more: &[&str]| {
            let (spec, format) = view_of(&[flags, more].concat(), opening);
            let forgiving = Arc::new((*spec).clone().forgiving_absence());
            [(forgiving, format.clone()), (spec, format)]
        };
        let mut views = Vec::new();
        for name in names.split(',') {
            let [mask, number] = ["mask", "round(1)|default(5)"].map(|it| format!("{name}|{it}"));
            let measures = format!("share({name}>5),count({mask}~n),p50({number})");
            // Few rows are selected before a column's repeats are known.
            views.extend(view(&[
                "-k",
                &mask,
                "--sum",
                name,
                "-g",
                "1.*1.*1.*1.*1.*1.*1",
            ]));
            views.extend(view(&[
                "-k",
                name,
                "--where",
                &format!("{number}>5 or {name}=-"),
            ]));
            views.extend(view(&["-k", &mask, "--sum", name]));
            views.extend(view(&["-k", &number, "-m", &measures]));
        }
        rng.shuffle(&mut views[2..]);
        let last = opening.lines().last().unwrap();
        for kinds in [1, 5, 40] {
            let pool = Vec::from_iter((0..kinds).map(|_| damage(&mut rng, last)));
            let lines = Vec::from_iter((0..200).map(|_| pool[rng.usize(..kinds)].clone()));
            assert_independent(&views, &lines, &mut rng);
        }
    }
}

#[test]
fn a_pattern_in_a_condition_holds_where_it_matches() {
    let mut rng = Rng::with_seed(6);
    let patterns = [
        r"a\.b$",
        r"(?i)A\.(b|/)",
        r"a\.?b",
        r"a\.|b",
        r"^(/a)*b",
        r"a[./]b",
        r"(a\.b)?/a",
    ];
    let values = Vec::from_iter((0..500).map(|_| format!("b{}", text(&mut rng, "ab./"))));
    for pattern in patterns {
        let by = |flags: &[&str]| {
            let is_counted = |outcome: Outcome| matches!(outcome, Outcome::Key { .. });
            outcomes(
                spec(flags),
                values.join("\n").as_bytes(),
                TimeZone::UTC,
                is_counted,
            )
        };
        let matching = by(&["-g", pattern]);
        assert!(matching.contains(&true));
        assert_eq!(
            by(&["--where", &format!("1~\"{pattern}\"")]),
            matching,
            "{pattern}"
        );
    }
}

#[test]
fn a_network_is_written_as_ipnet_writes_it() {
    let mut rng = Rng::with_seed(7);
    for prefix in 0..=32 {
        let octets = |_| std::array::from_fn(|_| rng.u8(..) >> rng.u8(..8)).into();
        let addresses: Vec<std::net::Ipv4Addr> = (0..100).map(octets).collect();
        let network = |&address| {
            ipnet::Ipv4Net::new(address, prefix)
                .unwrap()
                .trunc()
                .to_string()
        };
        let lines = String::from_iter(addresses.iter().map(|address| format!("{address}\n")));
        let found = keys(&["-k", &format!("1|cidr({prefix},64)")], lines);
        assert_eq!(found, Vec::from_iter(addresses.iter().map(network)));
    }
}

#[test]
fn damaged_openings_give_a_format_or_a_printable_message() {
    let mut rng = Rng::with_seed(4);
    let specs =
        ["auto", "csv", "json", "cri", "docker"].map(|input| spec(&["--input", input, "-k", "a"]));
    for (_, opening, _) in FORMATS {
        for _ in 0..60 {
            let text = damage(&mut rng, &format!("{opening}\n{opening}\n"));
            for spec in &specs {
                let message = match spec.detect(&text) {
                    Ok(format) => spec
                        .names_in(&format.unwrap_or(Format::plain()), &text)
                        .concat(),
                    Err(error) => error.to_string(),
                };
                assert!(!message.contains(char::is_control), "{message:?}");
            }
        }
    }
}

#[test]
fn damaged_options_are_refused_or_have_a_stable_definition() {
    let mut rng = Rng::with_seed(5);
    for _ in 0..3_000 {
        let mut text = |valid| damage(&mut rng, valid).to_str_lossy().into_owned();
        let key = vec![text("ip|cidr(24,64),\"é,b\"|mask")];
        let conditions = vec![text("Size (é) >= 5.0")];
        let log_format = Some(text("'$a ${b}é \"$c\"'"));
        for options in [
            KeyOptions {
                key,
                ..KeyOptions::default()
            },
            KeyOptions {
                conditions,
                ..KeyOptions::default()
            },
            KeyOptions {
                log_format,
                ..KeyOptions::default()
            },
        ] {
            let Ok(spec) = ViewSpec::new(&options) else {
                continue;
            };
            let respelled = KeyOptions {
                key: spec.key.iter().map(ToString::to_string).collect(),
                conditions: spec
                    .conditions
                    .iter()
                    .map(|condition| condition.label.to_owned())
                    .collect(),
                ..KeyOptions::default()
            };
            assert_eq!(
                ViewSpec::new(&respelled).unwrap().definition(),
                spec.definition()
            );
        }
    }
}

fn text(rng: &mut Rng, alphabet: &str) -> String {
    let alphabet: Vec<char> = alphabet.chars().collect();
    (0..rng.usize(..40))
        .map(|_| alphabet[rng.usize(..alphabet.len())])
        .collect()
}

const AWKWARD: &str = "abn01 \t\n\r\"\\,;=[]{}:-é😀\u{1}";

/// Checks that the two values that `write` puts in a line come back as the key's two columns.
#[track_caller]
fn assert_reads_back(
    flags: &[&str],
    header: &str,
    alphabet: &str,
    write: impl Fn(&str, &str) -> String,
) {
    let mut rng = Rng::with_seed(6);
    let records: Vec<[String; 2]> = (0..300)
        .map(|_| [0, 1].map(|_| format!("/{}.", text(&mut rng, alphabet))))
        .collect();
    let lines: String = records
        .iter()
        .map(|[first, second]| write(first, second) + "\n")
        .collect();
    let read = outcomes(
        spec(flags),
        format!("{header}{lines}").as_bytes(),
        TimeZone::UTC,
        |outcome| match outcome {
            Outcome::Key { key, .. } if !key.contains(&b'\n') => split_columns(key)
                .map(|value| value.to_str_lossy().into_owned())
                .collect(),
            other => vec![describe(other)],
        },
    );
    assert_eq!(read.len(), records.len());
    for (read, record) in read.iter().zip(&records) {
        assert_eq!(read, record);
    }
}

#[test]
fn generated_access_lines_read_back() {
    let apache = |value: &str| value.as_bytes().escape_ascii().to_string();
    let nginx = |value: &str| -> String {
        let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) && !b"\"\\".contains(&byte);
        value
            .bytes()
            .map(|byte| {
                if is_plain(byte) {
                    char::from(byte).into()
                } else {
                    format!("\\x{byte:02X}")
                }
            })
            .collect()
    };
    let escapes: [&dyn Fn(&str) -> String; 2] = [&apache, &nginx];
    for escape in escapes {
        let write = |url: &str, agent: &str| {
            let url = escape(url);
            let agent = escape(agent);
            format!(
                r#"::1 - - [17/May/2015:10:05:03 +0000] "GET {url} HTTP/1.1" 200 1 "{url}" "{agent}""#
            )
        };
        assert_reads_back(&["-k", "url,agent"], "", AWKWARD, write);
        assert_reads_back(
            &["-k", "url,agent", "--log-format", TEMPLATE],
            "",
            AWKWARD,
            write,
        );
    }
}

#[test]
fn generated_json_reads_back_bare_and_in_containers() {
    let json = |a: &str, b: &str| {
        serde_json::json!({"x": [b, {a: b}], "a": a, "n": {a: 1, "b": b}}).to_string()
    };
    let flags = ["-k", "a,n.b"];
    assert_reads_back(&flags, "", AWKWARD, json);
    assert_reads_back(&flags, "", AWKWARD, |a, b| {
        format!("2024-01-31T12:00:00Z stdout F {}", json(a, b))
    });
    assert_reads_back(&flags, "", AWKWARD, |a, b| {
        serde_json::json!({"log": json(a, b) + "\n", "stream": "stdout", "time": "2024-01-31T12:00:00Z"}).to_string()
    });
}

#[test]
fn generated_logfmt_reads_back() {
    let quote = |value: &str| serde_json::to_string(value).unwrap();
    assert_reads_back(&["-k", "a,b"], "", AWKWARD, |a, b| {
        format!("n=1 b={} a={}", quote(b), quote(a))
    });
}

#[test]
fn generated_syslog_reads_back() {
    let flags = ["-k", "program,message"];
    assert_reads_back(&flags, "", "ab1-/\"\\", |a, b| {
        format!("Feb  5 16:19:38 web {a}[1]: {b}")
    });
    assert_reads_back(&flags, "", "ab1-/\"\\[]:", |a, b| {
        format!("<1>1 - web {a} - - [x y=\"]\"] {b}")
    });
}

#[test]
fn rows_written_by_the_csv_crate_read_back() {
    for separator in [",", ";", "\t"] {
        let header = ["a", "n", "b\n"].join(separator);
        assert_reads_back(
            &["-k", "a,b"],
            &header,
            &AWKWARD.replace('\n', ""),
            |a, b| {
                let mut writer = csv::WriterBuilder::new()
                    .delimiter(separator.as_bytes()[0])
                    .from_writer(Vec::new());
                writer.write_record([a, "1", b]).unwrap();
                String::from_utf8(writer.into_inner().unwrap())
                    .unwrap()
                    .trim_end()
                    .to_owned()
            },
        );
    }
}

#[test]
fn numbered_fields_agree_with_a_plain_split_at_every_length() {
    let mut rng = Rng::with_seed(7);
    let lines: Vec<String> = (0..600)
        .map(|length| {
            (0..length % 200)
                .map(|_| ['a', 'b', 'c', ' ', '\t'][rng.usize(..5)])
                .chain(['z'])
                .collect()
        })
        .collect();
    for number in [1, 2, 7, 16, 31, 45] {
        let missing = format!("(rejected: no field '{number}')");
        let expected: Vec<_> = lines
            .iter()
            .map(|line| line.split_whitespace().nth(number - 1).unwrap_or(&missing))
            .collect();
        assert_eq!(
            keys(&["-f", &number.to_string()], lines.join("\n")),
            expected
        );
    }
}

#[test]
fn the_byte_search_agrees_with_a_plain_loop_at_every_length_and_start() {
    let mut rng = Rng::with_seed(8);
    for length in (0..200).cycle().take(1_000) {
        let rarity = rng.u8(4..);
        let text: Vec<u8> = (0..length).map(|_| rng.u8(..rarity)).collect();
        for from in 0..length + 3 {
            let expected = (from..length).find(|&at| text[at] < 2);
            assert_eq!(scan::find(&text, from, [0, 1]), expected, "{text:?} {from}");
            for level in [Level::baseline(), Level::new()] {
                let found = dispatch!(level, simd => scan::find_far(simd, &text, from, [0, 1]));
                assert_eq!(found, expected, "{text:?} {from}");
            }
        }
        let mut escaped = Vec::new();
        push_column(&mut escaped, &text);
        assert!(
            !escaped.contains(&b'\t') && !escaped.contains(&b'\n'),
            "{text:?}"
        );
        assert_eq!(Vec::from_iter(split_columns(&escaped)), [&text[..]]);
    }
}

#[test]
fn an_address_is_four_numbers_up_to_255_whatever_follows() {
    let mut rng = Rng::with_seed(9);
    let mut valid = 0;
    for _ in 0..50_000 {
        let parts = rng.usize(3..6);
        let part = |_| match rng.u8(..20) {
            0 => String::new(),
            1 => format!("{:03}", rng.u8(..)),
            2 => rng.u16(..1200).to_string(),
            _ => rng.u16(..270).to_string(),
        };
        let parts: Vec<String> = (0..parts).map(part).collect();
        let is_octet = |part: &String| part.len() <= 3 && part.parse::<u8>().is_ok();
        let address = parts.join(".");
        let expected = (parts.len() == 4 && parts.iter().all(is_octet)).then_some(address.len());
        assert_eq!(web::address(address.as_bytes()), address.parse().ok());
        let text = address + ["", " - - [", ":443", "/"][rng.usize(..4)];
        assert_eq!(web::ipv4_length(text.as_bytes()), expected, "{text}");
        valid += usize::from(expected.is_some());
    }
    assert!(valid > 5_000);
}

#[test]
fn a_short_number_reads_as_it_does_with_a_sign_and_prints_as_it_reads() {
    let mut rng = Rng::with_seed(10);
    for _ in 0..50_000 {
        let byte = |_| match rng.u8(..12) {
            0 => b'.',
            1 => rng.choice(*b"/:,a\xfa\x1e").unwrap(),
            _ => rng.u8(b'0'..=b'9'),
        };
        let text: Vec<u8> = (0..9).map(byte).collect();
        let text = &text[..rng.usize(1..=9)];
        let read = Number::read(text, NumberMarks::Plain);
        let signed = Number::read(&[b"+", text].concat(), NumberMarks::Plain);
        assert_eq!(read, signed, "{}", text.as_bstr());
        if let Ok(billionths) = read.and_then(Number::exact) {
            let printed = Decimal(-billionths).to_string();
            assert_eq!(printed.parse(), Ok(Decimal(-billionths)));
            assert!(!printed.contains('.') || !printed.ends_with(['0', '.']));
        }
    }
}
