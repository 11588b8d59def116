//! A simulated node.

use async_trait::async_trait;

use super::{Finding, Source};
use crate::table::{ColumnSet, Row, Timestamp};

#[derive(Default)]
pub struct Demo;

#[async_trait(?Send)]
impl Source for Demo {
    async fn sample(&mut self, _: Timestamp, _: &ColumnSet) -> Vec<Row> {
        Vec::new()
    }

    fn findings(&self) -> Vec<Finding> {
        Vec::new()
    }
}
