AWSTemplateFormatVersion: "2010-09-09"
Description: twinrank alarms, dashboard and saved queries

Parameters:
  Service: {Type: String, Description: "The main stack's name, which also names its API and its metrics"}
  SearchFunction: {Type: String}
  IngestFunction: {Type: String}
  LogGroup: {Type: String}
  IngestQueue: {Type: String}
  DeadLetterQueue: {Type: String}
  AlarmEmail: {Type: String}

Conditions:
  Emails: !Not [!Equals [!Ref AlarmEmail, ""]]

Resources:
  Topic:
    Type: AWS::SNS::Topic
  Email:
    Type: AWS::SNS::Subscription
    Condition: Emails
    Metadata:
      cfn-lint: {config: {ignore_checks: [ES7000]}}  # an undelivered email needs no dead-letter queue
    Properties: {TopicArn: !Ref Topic, Protocol: email, Endpoint: !Ref AlarmEmail}

  FailedSearches:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Searches get no answer from either leg, or from the catalog. Run twinrank doctor.
      Namespace: twinrank
      MetricName: Failed
      Dimensions: [{Name: service, Value: !Ref Service}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 2
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]
  ApiErrors:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The API answers with 5xx. The reply names the cause; so does twinrank doctor.
      Namespace: AWS/ApiGateway
      MetricName: 5XXError
      Dimensions: [{Name: ApiName, Value: !Ref Service}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 2
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]
  SearchErrors:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The search function crashes, times out or refuses direct payloads. Read its log.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref SearchFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 4
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]
  DegradedSearches:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Over 5% of searches lack a leg. The rank log's legs field says which, and why.
      Namespace: twinrank
      MetricName: Degraded
      Dimensions: [{Name: service, Value: !Ref Service}]
      Statistic: Average
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0.05
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]
  SlowSearches:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The 95th percentile of search time is over 1.5 s. See the saved query named slowest.
      Namespace: twinrank
      MetricName: Latency
      Dimensions: [{Name: service, Value: !Ref Service}]
      ExtendedStatistic: p95
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 1500
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]
  IngestErrors:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The ingest function crashes or times out. Read its log.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref IngestFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]
  RefusedDocuments:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Files or rows were refused and are not searchable. The ingest log names each.
      Namespace: twinrank
      MetricName: IngestProblems
      Dimensions: [{Name: service, Value: !Ref Service}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]
  DeadLetters:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Ingest gave up on some changes. Fix the cause, then redrive the dead-letter queue.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !Ref DeadLetterQueue}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]

  WhyDidThisSurface:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub ${Service}/why-did-this-surface
      LogGroupNames: [!Ref LogGroup]
      QueryString: |
        filter message = "search" and query_id = "PASTE-A-QUERY-ID"
        | fields jsonParse(@message) as event
        | unnest event.candidates into hit
        | sort hit.score desc
        | display hit.rank, hit.id, hit.source, hit.dense_rank, hit.bm25_rank, hit.score
  ZeroResult:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub ${Service}/zero-result
      LogGroupNames: [!Ref LogGroup]
      QueryString: |
        filter message = "search" and zero_result = 1
        | stats count(*) as searches, latest(query) as text, latest(query_id) as example by query_hash
        | sort searches desc
        | limit 100
  NoClick:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub ${Service}/no-click
      LogGroupNames: [!Ref LogGroup]
      QueryString: |
        filter message in ["search", "feedback"]
        | stats sum(strcontains(message, "feedback")) as clicks, max(returned) as hits,
            earliest(query_hash) as hash, earliest(query) as asked by query_id
        | filter clicks = 0 and hits > 0
        | stats count(*) as searches, sortsFirst(asked) as text, sortsFirst(query_id) as example by hash
        | sort searches desc
        | limit 100
  Slowest:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub ${Service}/slowest
      LogGroupNames: [!Ref LogGroup]
      QueryString: |
        filter message = "search"
        | sort ms desc
        | limit 100
        | display @timestamp, query_id, ms, legs.dense.ms, legs.bm25.ms, outcome, query_shape.words

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: !Sub ${Service}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "alarm", "width": 24, "height": 3, "properties": {"title": "Alarms", "alarms": [
            "${FailedSearches.Arn}", "${ApiErrors.Arn}", "${SearchErrors.Arn}", "${DegradedSearches.Arn}",
            "${SlowSearches.Arn}", "${IngestErrors.Arn}", "${RefusedDocuments.Arn}", "${DeadLetters.Arn}"]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Searches", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["twinrank", "Latency", "service", "${Service}", {"stat": "SampleCount", "label": "All"}],
            ["twinrank", "ZeroResult", "service", "${Service}"],
            ["twinrank", "Degraded", "service", "${Service}"],
            ["twinrank", "Failed", "service", "${Service}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Search time, ms", "region": "${AWS::Region}", "metrics": [
            ["twinrank", "Latency", "service", "${Service}", {"stat": "p50", "label": "p50"}],
            ["twinrank", "Latency", "service", "${Service}", {"stat": "p95", "label": "p95"}],
            ["twinrank", "Latency", "service", "${Service}", {"stat": "p99", "label": "p99"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Each leg's p95, ms", "region": "${AWS::Region}", "stat": "p95", "metrics": [
            ["twinrank", "DenseLatency", "service", "${Service}"],
            ["twinrank", "Bm25Latency", "service", "${Service}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Functions", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["AWS/Lambda", "Errors", "FunctionName", "${SearchFunction}", {"label": "Search errors"}],
            ["AWS/Lambda", "Throttles", "FunctionName", "${SearchFunction}", {"label": "Search throttles"}],
            ["AWS/Lambda", "Errors", "FunctionName", "${IngestFunction}", {"label": "Ingest errors"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Ingest", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["twinrank", "IngestDocuments", "service", "${Service}"],
            ["twinrank", "IngestProblems", "service", "${Service}"],
            ["twinrank", "IngestRetries", "service", "${Service}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Queues", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${IngestQueue}", {"label": "Waiting"}],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadLetterQueue}", {"label": "Dead letters"}],
            ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${IngestQueue}", {"label": "Oldest, s", "yAxis": "right"}]]}}
        ]}

Outputs:
  AlarmTopic:
    Value: !Ref Topic
