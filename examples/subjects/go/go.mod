module subject

go 1.19

require (
	github.com/gomodule/redigo v1.8.9
	github.com/jackc/pgconn v1.14.3
	github.com/jackc/pgx/v4 v4.18.3
)
