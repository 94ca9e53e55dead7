//! How fast a pipeline reads a topic, beside a bare `rdkafka` consumer.
//!
//! This process hosts librdkafka's mock broker and fills a topic. Each reader is this program again, as a child,
//! timed from start to exit. The pipeline decodes every record and keeps event time; the bare consumer only counts.

use std::error::Error;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};
use std::{env, fs};

use clap::Parser;
use flow_runtime::App;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TOPIC: &str = "hits";
const PATIENCE: Duration = Duration::from_secs(60);

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

#[derive(Parser)]
struct Arguments {
    /// The mock keeps 5 MB of a partition, which is about 200,000 of these records
    #[arg(long, default_value_t = 6_000_000)]
    records: u64,
    #[arg(long, default_value_t = 32)]
    partitions: i32,
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// Be the bare consumer of these brokers
    #[arg(long, hide = true)]
    consume: Option<String>,
    /// Without it, the bare consumer has librdkafka's defaults
    #[arg(long, hide = true)]
    tuned: bool,
}

fn main() -> Outcome<ExitCode> {
    if env::args().nth(1).is_some_and(|command| command == "run") {
        return Ok(App::new("pipeline.yson", include_str!("../pipeline.yson")).main());
    }
    let arguments = Arguments::parse();
    match &arguments.consume {
        Some(brokers) => consume(brokers, &arguments)?,
        None => compare(&arguments)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn compare(&Arguments { records, partitions, rounds, .. }: &Arguments) -> Outcome {
    let mock = MockCluster::new(1)?;
    mock.create_topic(TOPIC, partitions, 1)?;
    let brokers = mock.bootstrap_servers();
    produce(&brokers, records, partitions)?;

    let directory = tempfile::tempdir()?;
    let bare = format!("--consume {brokers} --records {records} --partitions {partitions}");
    let pipeline = format!("run --quiet --input hit=kafka://{brokers}/{TOPIC} --summary summary.json");
    let readers =
        [("bare, tuned", format!("{bare} --tuned")), ("bare, defaults", bare), ("pipeline", pipeline)];
    let mut times = [const { Vec::new() }; 3];
    for _ in 0..rounds.max(1) {
        for ((name, arguments), times) in readers.iter().zip(&mut times) {
            let started = Instant::now();
            let status = Command::new(env::current_exe()?)
                .current_dir(&directory)
                .args(arguments.split(' '))
                .status()?;
            times.push(started.elapsed());
            if !status.success() {
                return Err(format!("{name}: {status}").into());
            }
        }
        let summary: serde_json::Value =
            serde_json::from_slice(&fs::read(directory.path().join("summary.json"))?)?;
        if summary["inputs"][0]["rows"] != records {
            return Err(format!("the pipeline did not read {records} records: {summary}").into());
        }
    }

    times.iter_mut().for_each(|times| times.sort());
    let rate = |time: &Duration| records as f64 / time.as_secs_f64() / 1e6;
    let medians = times.each_ref().map(|times| rate(&times[times.len() / 2]));
    println!(
        "{records} records in {partitions} partitions; million records a second, median (slowest to fastest)"
    );
    for (((name, _), times), median) in readers.iter().zip(&times).zip(medians) {
        println!("{name:15} {median:.2} ({:.2} to {:.2})", rate(&times[times.len() - 1]), rate(&times[0]));
    }
    println!(
        "the pipeline has {:.0}% of the better bare rate",
        100.0 * medians[2] / medians[0].max(medians[1])
    );
    Ok(())
}

fn produce(brokers: &str, records: u64, partitions: i32) -> Outcome {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("compression.codec", "lz4").set("linger.ms", "100");
    let producer: BaseProducer = config.create()?;
    for number in 0..records {
        let (time, page) = (1_700_000_000 + number / 10_000, number % 97);
        let value = format!(
            r#"{{"hit_id":"hit-{number:010}","hit_time":{time},"hit_payload":"/catalog/page-{page}"}}"#
        );
        let record =
            BaseRecord::<str, _>::to(TOPIC).partition((number % partitions as u64) as i32).payload(&value);
        producer.send(record).map_err(|(error, _)| error)?;
        // Before the queue is full.
        if number % 90_000 == 0 {
            producer.flush(PATIENCE)?;
        }
    }
    Ok(producer.flush(PATIENCE)?)
}

fn consume(brokers: &str, arguments: &Arguments) -> Outcome {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("group.id", "bare").set("enable.auto.commit", "false");
    config.set("auto.offset.reset", "error");
    if arguments.tuned {
        config
            .set("fetch.queue.backoff.ms", "2")
            .set("fetch.wait.max.ms", "5")
            .set("enable.auto.offset.store", "false");
    }
    let consumer: BaseConsumer = config.create()?;
    consumer
        .assign(&(0..arguments.partitions).map(|it| (TOPIC.to_owned(), it, Offset::Offset(0))).collect())?;
    for _ in 0..arguments.records {
        consumer.poll(PATIENCE).ok_or("the topic ended early")??;
    }
    Ok(())
}
