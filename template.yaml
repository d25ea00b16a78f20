AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: twinrank, hybrid retrieval over S3 Vectors and Quickwit

Metadata:
  cfn-lint:
    config:
      ignore_checks:
        - W1030  # the empty defaults of SubnetIds and SecurityGroupIds, which the Rules keep from being used
        - W1034  # the option "none", which its condition keeps from being used
        - ES2000  # API access logs need an account-wide role, which one stack should not own
        - WS1000  # X-Ray: the rank log already times each leg
        - WS2002  # X-Ray again
        - WS1004  # it does not see log groups given in LoggingConfig; ours have a retention

Parameters:
  QuickwitUrl:
    Description: Your Quickwit, like http://searcher.quickwit:7280. Empty creates a VPC and a Quickwit node.
    Type: String
    Default: ""
    AllowedPattern: ^(https?://[^\s?#]+)?$
    ConstraintDescription: must be empty, or an http:// or https:// address
  SubnetIds:
    Description: With QuickwitUrl, the private subnets for the functions, separated by commas.
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: ^(subnet-[0-9a-f]+)?$
    ConstraintDescription: must be empty, or like subnet-0a1b2c3d,subnet-4e5f6a7b
  SecurityGroupIds:
    Description: With QuickwitUrl, the security groups for the functions, separated by commas.
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: ^(sg-[0-9a-f]+)?$
    ConstraintDescription: must be empty, or like sg-0a1b2c3d
  QuickwitIndex:
    Description: With QuickwitLayout, your own index. Empty creates one, with a name that no other stack has.
    Type: String
    Default: ""
    AllowedPattern: ^([A-Za-z][A-Za-z0-9_.-]{2,200})?$
    ConstraintDescription: must be empty, or a letter, then 2 or more of A-Z a-z 0-9 _ . -
  QuickwitLayout:
    Description: Only for a Quickwit index that you fill yourself, its field names as JSON.
    Type: String
    Default: ""
  VectorIndexArn:
    Description: Only for a vector index that you fill yourself. Empty creates an index and a documents bucket.
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[a-z-]+:s3vectors:[a-z0-9-]+:\d{12}:bucket/[a-z0-9.-]+/index/[a-z0-9.-]+)?$
    ConstraintDescription: must be empty, or like arn:aws:s3vectors:REGION:ACCOUNT:bucket/BUCKET/index/INDEX
  VectorLayout:
    Description: With VectorIndexArn, bedrock-knowledge-bases, langchain-aws, s3vectors-embed-cli or field names as JSON.
    Type: String
    Default: ""
    AllowedPattern: ^(bedrock-knowledge-bases|langchain-aws|s3vectors-embed-cli|\{.*\})?$
    ConstraintDescription: must be empty, bedrock-knowledge-bases, langchain-aws, s3vectors-embed-cli or a JSON object
  EmbeddingModel:
    Description: The Bedrock model that embeds documents and queries. It is fixed for the life of the stack.
    Type: String
    Default: amazon.titan-embed-text-v2:0
    AllowedValues:
      - amazon.titan-embed-text-v2:0
      - amazon.titan-embed-text-v1
      - amazon.nova-2-multimodal-embeddings-v1:0
      - cohere.embed-english-v3
      - cohere.embed-multilingual-v3
      - cohere.embed-v4:0
  EmbeddingDimension:
    Description: The size of an embedding. It is fixed for the life of the stack.
    Type: Number
    Default: 1024
    AllowedValues: [256, 384, 512, 1024, 1536, 3072]
  Language:
    Description: The language of the documents, for stems and stop words, like en or german.
    Type: String
    Default: en
  AlarmEmail:
    Description: Where to send alarms. Empty leaves the alarm topic with no subscriber.
    Type: String
    Default: ""
    AllowedPattern: ^(\S+@\S+)?$
    ConstraintDescription: must be empty, or an email address

# Choices that few teams change, and that `sam deploy --guided` therefore does not ask about.
Mappings:
  Options:
    Api:
      RequestsPerSecond: 50
      Burst: 100
    Logs:
      RetentionDays: 30
    Maintain:
      Schedule: rate(1 hour)  # with an attached vector index, each run copies all of it to Quickwit
    Rerank:
      Model: none  # or a Bedrock model id, like cohere.rerank-v3-5:0
    Quickwit:
      IamFrontArn: none  # or the ARN that the functions may invoke, of an API Gateway or VPC Lattice service

Rules:
  YourQuickwitNeedsYourNetwork:
    RuleCondition: !Not [!Equals [!Ref QuickwitUrl, ""]]
    Assertions:
      - Assert: !Not [!Contains [!Ref SubnetIds, ""]]
        AssertDescription: QuickwitUrl needs SubnetIds from which it can be reached.
      - Assert: !Not [!Contains [!Ref SecurityGroupIds, ""]]
        AssertDescription: QuickwitUrl needs SecurityGroupIds that it lets in.
  TheStarterBringsItsOwnNetwork:
    RuleCondition: !Equals [!Ref QuickwitUrl, ""]
    Assertions:
      - Assert: !And [!EachMemberEquals [!Ref SubnetIds, ""], !EachMemberEquals [!Ref SecurityGroupIds, ""]]
        AssertDescription: Give QuickwitUrl too, or leave SubnetIds and SecurityGroupIds empty for a new VPC.
      - Assert: !Equals [!Ref QuickwitLayout, ""]
        AssertDescription: QuickwitLayout describes an index in your own Quickwit, so it needs QuickwitUrl.
  YourQuickwitIndexNeedsALayout:
    RuleCondition: !Not [!Equals [!Ref QuickwitIndex, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref QuickwitLayout, ""]]
        AssertDescription: QuickwitIndex names an index that you fill, so it needs QuickwitLayout.
  AQuickwitLayoutNeedsItsIndex:
    RuleCondition: !Not [!Equals [!Ref QuickwitLayout, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref QuickwitIndex, ""]]
        AssertDescription: QuickwitLayout needs QuickwitIndex, the name of the index that it describes.
  YourVectorsNeedALayout:
    RuleCondition: !Not [!Equals [!Ref VectorIndexArn, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref VectorLayout, ""]]
        AssertDescription: VectorIndexArn needs VectorLayout, to say where each chunk's text and source are.
  LayoutsNeedYourVectors:
    RuleCondition: !Equals [!Ref VectorIndexArn, ""]
    Assertions:
      - Assert: !And [!Equals [!Ref VectorLayout, ""], !Equals [!Ref QuickwitLayout, ""]]
        AssertDescription: VectorLayout and QuickwitLayout describe indexes that you fill, so they need VectorIndexArn.
  TitanV1Sizes:
    RuleCondition: !Equals [!Ref EmbeddingModel, amazon.titan-embed-text-v1]
    Assertions:
      - Assert: !Equals [!Ref EmbeddingDimension, "1536"]
        AssertDescription: Titan V1 needs an EmbeddingDimension of 1536.
  TitanV2Sizes:
    RuleCondition: !Equals [!Ref EmbeddingModel, "amazon.titan-embed-text-v2:0"]
    Assertions:
      - Assert: !Contains [["256", "512", "1024"], !Ref EmbeddingDimension]
        AssertDescription: Titan V2 needs an EmbeddingDimension of 256, 512 or 1024.
  NovaSizes:
    RuleCondition: !Equals [!Ref EmbeddingModel, "amazon.nova-2-multimodal-embeddings-v1:0"]
    Assertions:
      - Assert: !Contains [["256", "384", "1024", "3072"], !Ref EmbeddingDimension]
        AssertDescription: Nova needs an EmbeddingDimension of 256, 384, 1024 or 3072.
  CohereV3Sizes:
    RuleCondition: !Contains [[cohere.embed-english-v3, cohere.embed-multilingual-v3], !Ref EmbeddingModel]
    Assertions:
      - Assert: !Equals [!Ref EmbeddingDimension, "1024"]
        AssertDescription: Cohere v3 needs an EmbeddingDimension of 1024.
  CohereV4Sizes:
    RuleCondition: !Equals [!Ref EmbeddingModel, "cohere.embed-v4:0"]
    Assertions:
      - Assert: !Contains [["256", "512", "1024", "1536"], !Ref EmbeddingDimension]
        AssertDescription: Cohere v4 needs an EmbeddingDimension of 256, 512, 1024 or 1536.

Conditions:
  NeedsStarter: !Equals [!Ref QuickwitUrl, ""]
  OwnsVectors: !Equals [!Ref VectorIndexArn, ""]
  OwnsQuickwitIndex: !Equals [!Ref QuickwitIndex, ""]
  Reranks: !Not [!Equals [!FindInMap [Options, Rerank, Model], none]]
  SignsQuickwit: !Not [!Equals [!FindInMap [Options, Quickwit, IamFrontArn], none]]

Globals:
  Function:
    Runtime: python3.13
    Architectures: [x86_64]
    Handler: app.handler
    MemorySize: 1769  # one whole vCPU
    Layers: [!Ref SharedLayer]
    VpcConfig:
      SubnetIds: !If [NeedsStarter, !Split [",", !GetAtt Starter.Outputs.SubnetIds], !Ref SubnetIds]
      SecurityGroupIds: !If [NeedsStarter, [!GetAtt Starter.Outputs.SecurityGroupId], !Ref SecurityGroupIds]
    Environment:
      # Empty means unset. All are declared because `sam local` overrides only declared variables.
      Variables:
        POWERTOOLS_SERVICE_NAME: !Ref AWS::StackName
        TWINRANK_VECTOR_INDEX_ARN: !If [OwnsVectors, !GetAtt VectorIndex.IndexArn, !Ref VectorIndexArn]
        TWINRANK_VECTOR_LAYOUT: !Ref VectorLayout
        TWINRANK_CATALOG_TABLE: !Ref Catalog
        TWINRANK_QUICKWIT_URL: !If [NeedsStarter, !GetAtt Starter.Outputs.QuickwitUrl, !Ref QuickwitUrl]
        TWINRANK_QUICKWIT_INGEST_URL: ""
        # Named after the catalog: stacks that shared a name on one cluster would drop each other's index.
        TWINRANK_QUICKWIT_INDEX: !If [OwnsQuickwitIndex, !Ref Catalog, !Ref QuickwitIndex]
        TWINRANK_QUICKWIT_LAYOUT: !Ref QuickwitLayout
        TWINRANK_QUICKWIT_SIGV4_SERVICE: ""
        TWINRANK_QUICKWIT_CA_BUNDLE: ""
        TWINRANK_EMBEDDING_MODEL: !Ref EmbeddingModel
        TWINRANK_EMBEDDING_DIMENSION: !Ref EmbeddingDimension
        TWINRANK_EMBEDDING_CONCURRENCY: ""
        TWINRANK_LANGUAGE: !Ref Language
        TWINRANK_RERANK_MODEL: !If [Reranks, !FindInMap [Options, Rerank, Model], ""]
        TWINRANK_PROFILES: /opt/profiles
        TWINRANK_PROFILE: ""
        TWINRANK_DEADLINE_MS: ""
        TWINRANK_LOG_QUERY_TEXT: "false"
        AWS_ENDPOINT_URL: ""
        AWS_ENDPOINT_URL_BEDROCK_AGENT_RUNTIME: ""
        AWS_ENDPOINT_URL_BEDROCK_RUNTIME: ""
        AWS_ENDPOINT_URL_DYNAMODB: ""
        AWS_ENDPOINT_URL_S3: ""
        AWS_ENDPOINT_URL_S3VECTORS: ""
        AWS_ENDPOINT_URL_SQS: ""

Resources:
  SharedLayer:
    Type: AWS::Serverless::LayerVersion
    Metadata: {BuildMethod: makefile, BuildArchitecture: x86_64, ContextPath: ., WorkingDirectory: .}
    Properties:
      LayerName: twinrank
      ContentUri: layers/shared
      CompatibleRuntimes: [python3.13]
      CompatibleArchitectures: [x86_64]
      RetentionPolicy: Delete

  # Search

  SearchApi:
    Type: AWS::Serverless::Api
    Properties:
      Name: !Ref AWS::StackName
      StageName: v1
      OpenApiVersion: 3.0.1  # without this, SAM adds a second stage that is not throttled
      EndpointConfiguration: {Type: REGIONAL}
      Auth:
        DefaultAuthorizer: AWS_IAM
        InvokeRole: NONE  # otherwise each caller would need lambda:InvokeFunction too
      MethodSettings:
        - ResourcePath: /*
          HttpMethod: "*"
          ThrottlingRateLimit: !FindInMap [Options, Api, RequestsPerSecond]
          ThrottlingBurstLimit: !FindInMap [Options, Api, Burst]

  SearchFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      CodeUri: functions/search
      Role: !GetAtt SearchRole.Arn
      Timeout: 28  # inside API Gateway's 29 s
      LoggingConfig: {LogGroup: !Ref SearchLogs}
      Events:
        Search:
          Type: Api
          Properties: {RestApiId: !Ref SearchApi, Method: post, Path: /search}
        Feedback:
          Type: Api
          Properties: {RestApiId: !Ref SearchApi, Method: post, Path: /feedback}
        Documents:
          Type: Api
          Properties: {RestApiId: !Ref SearchApi, Method: post, Path: /documents}

  SearchLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      RetentionInDays: !FindInMap [Options, Logs, RetentionDays]

  SearchRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}
      ManagedPolicyArns: [!Ref CommonPolicy]
      Policies:
        - PolicyName: search
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt SearchLogs.Arn
              - Effect: Allow
                Action: [s3vectors:QueryVectors, s3vectors:GetVectors]
                Resource: !If [OwnsVectors, !GetAtt VectorIndex.IndexArn, !Ref VectorIndexArn]
              - !If
                - OwnsVectors
                - !Ref AWS::NoValue
                - Effect: Allow
                  Action: [s3vectors:GetIndex]  # to learn which of its keys can be filtered on
                  Resource: !Ref VectorIndexArn
              - Effect: Allow
                Action: [dynamodb:BatchGetItem]
                Resource: !GetAtt Catalog.Arn
              - !If
                - Reranks
                - Effect: Allow
                  Action: [bedrock:Rerank]
                  Resource: "*"  # the action takes no resource; the next statement names the model
                - !Ref AWS::NoValue
              - !If
                - Reranks
                - Effect: Allow
                  Action: [bedrock:InvokeModel]
                  Resource: !Sub
                    - arn:${AWS::Partition}:bedrock:${AWS::Region}::foundation-model/${Model}
                    - Model: !FindInMap [Options, Rerank, Model]
                - !Ref AWS::NoValue

  CommonPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [bedrock:InvokeModel]
            Resource: !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}::foundation-model/${EmbeddingModel}
          - !If
            - SignsQuickwit
            - Effect: Allow
              Action: [execute-api:Invoke, vpc-lattice-svcs:Invoke]
              Resource: !FindInMap [Options, Quickwit, IamFrontArn]
            - !Ref AWS::NoValue
          # Lambda needs these to join a VPC. The denial keeps them from the functions' own code.
          - Effect: Allow
            Action:
              - ec2:AssignPrivateIpAddresses
              - ec2:CreateNetworkInterface
              - ec2:DeleteNetworkInterface
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribeSubnets
              - ec2:UnassignPrivateIpAddresses
            Resource: "*"
          - Effect: Deny
            Action: [ec2:*]
            Resource: "*"
            Condition:
              "Null": {lambda:SourceFunctionArn: "false"}

  # Ingest

  IngestFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      CodeUri: functions/ingest
      Role: !GetAtt IngestRole.Arn
      Timeout: 300
      LoggingConfig: {LogGroup: !Ref IngestLogs}
      # Long work goes on through the function's own queue, which Lambda would cut off at 16 hops.
      RecursiveLoop: Allow
      Environment:
        Variables:
          TWINRANK_INGEST_QUEUE_URL: !Ref IngestQueue
      Events:
        Changes:
          Type: SQS
          Properties:
            Queue: !GetAtt IngestQueue.Arn
            BatchSize: 50
            MaximumBatchingWindowInSeconds: 2
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: 2}  # ingest shares Bedrock's quota with search
        # A schedule with no start date first fires at once, and that run creates the Quickwit index.
        Maintain:
          Type: ScheduleV2
          Properties:
            Name: !Ref IngestFunction  # the default would be the same in every stack
            ScheduleExpression: !FindInMap [Options, Maintain, Schedule]
            Input: '{"operation": "maintain"}'

  IngestLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      RetentionInDays: !FindInMap [Options, Logs, RetentionDays]

  IngestRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}
      ManagedPolicyArns: [!Ref CommonPolicy]
      Policies:
        - PolicyName: ingest
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt IngestLogs.Arn
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes, sqs:SendMessage]
                Resource: !GetAtt IngestQueue.Arn
              - Effect: Allow
                Action:
                  - dynamodb:BatchGetItem
                  - dynamodb:ConditionCheckItem
                  - dynamodb:DeleteItem
                  - dynamodb:DescribeTable
                  - dynamodb:PutItem
                  - dynamodb:Query
                Resource: !GetAtt Catalog.Arn
              - Effect: Allow
                Action: [s3vectors:GetIndex, s3vectors:GetVectors, s3vectors:ListVectors, s3vectors:QueryVectors]
                Resource: !If [OwnsVectors, !GetAtt VectorIndex.IndexArn, !Ref VectorIndexArn]
              - !If
                - OwnsVectors
                - Effect: Allow
                  Action: [dynamodb:Scan]  # for doctor's comparison of the stores
                  Resource: !GetAtt Catalog.Arn
                - !Ref AWS::NoValue
              - !If
                - OwnsVectors
                - Effect: Allow
                  Action: [s3vectors:PutVectors, s3vectors:DeleteVectors]
                  Resource: !GetAtt VectorIndex.IndexArn
                - !Ref AWS::NoValue
              - !If
                - OwnsVectors
                - Effect: Allow
                  # Without ListBucket, a deleted object is reported as forbidden, not as absent.
                  Action: [s3:GetObject, s3:ListBucket]
                  Resource: [!GetAtt Documents.Arn, !Sub "${Documents.Arn}/*"]
                - !Ref AWS::NoValue

  IngestQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      VisibilityTimeout: 600  # twice the function's timeout, and so the pause before a retry
      MessageRetentionPeriod: 604800
      SqsManagedSseEnabled: true
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetters.Arn, maxReceiveCount: 5}

  DeadLetters:
    Type: AWS::SQS::Queue
    Metadata:
      cfn-lint: {config: {ignore_checks: [ES6000]}}  # this is the dead-letter queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  IngestQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: OwnsVectors
    Properties:
      Queues: [!Ref IngestQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: s3.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt IngestQueue.Arn
            # Naming the bucket would be circular: S3 checks this policy when the bucket is created.
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}

  # Stores. Each outlives the stack.

  Documents:
    Type: AWS::S3::Bucket
    Condition: OwnsVectors
    DependsOn: IngestQueuePolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      NotificationConfiguration:
        QueueConfigurations:
          - {Event: "s3:ObjectCreated:*", Queue: !GetAtt IngestQueue.Arn}
          - {Event: "s3:ObjectRemoved:*", Queue: !GetAtt IngestQueue.Arn}
          - {Event: "s3:LifecycleExpiration:*", Queue: !GetAtt IngestQueue.Arn}

  VectorBucket:
    Type: AWS::S3Vectors::VectorBucket
    Condition: OwnsVectors
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain

  VectorIndex:
    Type: AWS::S3Vectors::Index
    Condition: OwnsVectors
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      VectorBucketArn: !GetAtt VectorBucket.VectorBucketArn
      IndexName: chunks  # with a fixed name, an update that would swap in an empty index fails instead
      DataType: float32
      Dimension: !Ref EmbeddingDimension
      DistanceMetric: cosine
      MetadataConfiguration:
        NonFilterableMetadataKeys: [_twinrank_text, _twinrank_record]

  Catalog:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  # Nested stacks

  Starter:
    Type: AWS::Serverless::Application
    Condition: NeedsStarter
    Properties:
      Location: templates/starter.yaml
      Parameters:
        LogRetentionDays: !FindInMap [Options, Logs, RetentionDays]
        RerankEndpoint: !If [Reranks, "true", "false"]

  Monitoring:
    Type: AWS::Serverless::Application
    Properties:
      Location: templates/monitoring.yaml
      Parameters:
        Service: !Ref AWS::StackName
        SearchFunction: !Ref SearchFunction
        IngestFunction: !Ref IngestFunction
        LogGroup: !Ref SearchLogs
        IngestQueue: !GetAtt IngestQueue.QueueName
        DeadLetterQueue: !GetAtt DeadLetters.QueueName
        AlarmEmail: !Ref AlarmEmail

Outputs:
  ApiUrl:
    Description: The address of the API. Requests are signed with SigV4.
    Value: !Sub https://${SearchApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/v1
  ApiArn:
    Description: Allow callers execute-api:Invoke on this.
    Value: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${SearchApi}/v1/POST/*
  SearchFunction:
    Value: !Ref SearchFunction
  IngestFunction:
    Value: !Ref IngestFunction
  DocumentsBucket:
    Condition: OwnsVectors
    Description: Files put here become searchable.
    Value: !Ref Documents
  LogGroup:
    Description: The rank log.
    Value: !Ref SearchLogs
  IngestLogGroup:
    Value: !Ref IngestLogs
  DeadLetterQueue:
    Value: !GetAtt DeadLetters.Arn
  AlarmTopic:
    Value: !GetAtt Monitoring.Outputs.AlarmTopic
