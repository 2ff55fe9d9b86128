"""ClickHouse: any number of writers and no transactions. docs/clickhouse.md gives the reasoning."""
