AWSTemplateFormatVersion: "2010-09-09"
Description: twinrank starter, a VPC and one Quickwit node on Fargate with its data in S3

Parameters:
  LogRetentionDays:
    Type: Number
  RerankEndpoint:
    Type: String
    AllowedValues: ["true", "false"]

Conditions:
  Reranks: !Equals [!Ref RerankEndpoint, "true"]
  # An account's first zones there may include use1-az3, which lacks several of the services used here.
  InVirginia: !Equals [!Ref AWS::Region, us-east-1]

Resources:
  Vpc:
    Type: AWS::EC2::VPC
    Properties:
      CidrBlock: 10.77.0.0/22
      EnableDnsHostnames: true
      EnableDnsSupport: true
      Tags: [{Key: Name, Value: !Ref AWS::StackName}]

  # The functions: two zones, and no route out but the endpoints.

  FunctionSubnetA:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      CidrBlock: 10.77.0.0/24
      AvailabilityZone: !If [InVirginia, !Ref AWS::NoValue, !Select [0, !GetAZs ""]]
      AvailabilityZoneId: !If [InVirginia, use1-az1, !Ref AWS::NoValue]
  FunctionSubnetB:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      CidrBlock: 10.77.1.0/24
      AvailabilityZone: !If [InVirginia, !Ref AWS::NoValue, !Select [1, !GetAZs ""]]
      AvailabilityZoneId: !If [InVirginia, use1-az2, !Ref AWS::NoValue]
  FunctionRoutes:
    Type: AWS::EC2::RouteTable
    Properties: {VpcId: !Ref Vpc}
  FunctionRoutesA:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: {SubnetId: !Ref FunctionSubnetA, RouteTableId: !Ref FunctionRoutes}
  FunctionRoutesB:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: {SubnetId: !Ref FunctionSubnetB, RouteTableId: !Ref FunctionRoutes}
  FunctionGroup:
    Type: AWS::EC2::SecurityGroup
    Properties: {VpcId: !Ref Vpc, GroupDescription: twinrank functions}

  EndpointGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      VpcId: !Ref Vpc
      GroupDescription: VPC endpoints, open to the twinrank functions alone
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 443, ToPort: 443, SourceSecurityGroupId: !Ref FunctionGroup}
  S3Endpoint:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      VpcId: !Ref Vpc
      ServiceName: !Sub com.amazonaws.${AWS::Region}.s3
      RouteTableIds: [!Ref FunctionRoutes, !Ref QuickwitRoutes]
  DynamoDbEndpoint:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      VpcId: !Ref Vpc
      ServiceName: !Sub com.amazonaws.${AWS::Region}.dynamodb
      RouteTableIds: [!Ref FunctionRoutes]
  S3VectorsEndpoint:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      VpcId: !Ref Vpc
      ServiceName: !Sub com.amazonaws.${AWS::Region}.s3vectors
      VpcEndpointType: Interface
      PrivateDnsEnabled: true
      SubnetIds: [!Ref FunctionSubnetA, !Ref FunctionSubnetB]
      SecurityGroupIds: [!Ref EndpointGroup]
  BedrockEndpoint:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      VpcId: !Ref Vpc
      ServiceName: !Sub com.amazonaws.${AWS::Region}.bedrock-runtime
      VpcEndpointType: Interface
      PrivateDnsEnabled: true
      SubnetIds: [!Ref FunctionSubnetA, !Ref FunctionSubnetB]
      SecurityGroupIds: [!Ref EndpointGroup]
  SqsEndpoint:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      VpcId: !Ref Vpc
      ServiceName: !Sub com.amazonaws.${AWS::Region}.sqs
      VpcEndpointType: Interface
      PrivateDnsEnabled: true
      SubnetIds: [!Ref FunctionSubnetA, !Ref FunctionSubnetB]
      SecurityGroupIds: [!Ref EndpointGroup]
  BedrockRerankEndpoint:
    Type: AWS::EC2::VPCEndpoint
    Condition: Reranks
    Properties:
      VpcId: !Ref Vpc
      ServiceName: !Sub com.amazonaws.${AWS::Region}.bedrock-agent-runtime
      VpcEndpointType: Interface
      PrivateDnsEnabled: true
      SubnetIds: [!Ref FunctionSubnetA, !Ref FunctionSubnetB]
      SecurityGroupIds: [!Ref EndpointGroup]

  # Quickwit's subnet. The official image is on Docker Hub alone, so it gets a NAT gateway.

  QuickwitSubnet:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      CidrBlock: 10.77.2.0/24
      AvailabilityZone: !GetAtt FunctionSubnetA.AvailabilityZone
  QuickwitRoutes:
    Type: AWS::EC2::RouteTable
    Properties: {VpcId: !Ref Vpc}
  QuickwitRoutesLink:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: {SubnetId: !Ref QuickwitSubnet, RouteTableId: !Ref QuickwitRoutes}
  QuickwitWayOut:
    Type: AWS::EC2::Route
    Properties: {RouteTableId: !Ref QuickwitRoutes, DestinationCidrBlock: 0.0.0.0/0, NatGatewayId: !Ref Nat}

  NatSubnet:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      CidrBlock: 10.77.3.0/24
      AvailabilityZone: !GetAtt FunctionSubnetA.AvailabilityZone
  NatRoutes:
    Type: AWS::EC2::RouteTable
    Properties: {VpcId: !Ref Vpc}
  NatRoutesLink:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: {SubnetId: !Ref NatSubnet, RouteTableId: !Ref NatRoutes}
  Internet:
    Type: AWS::EC2::InternetGateway
  InternetLink:
    Type: AWS::EC2::VPCGatewayAttachment
    Properties: {VpcId: !Ref Vpc, InternetGatewayId: !Ref Internet}
  NatWayOut:
    Type: AWS::EC2::Route
    DependsOn: InternetLink
    Properties: {RouteTableId: !Ref NatRoutes, DestinationCidrBlock: 0.0.0.0/0, GatewayId: !Ref Internet}
  NatAddress:
    Type: AWS::EC2::EIP
    DependsOn: InternetLink
    Properties: {Domain: vpc}
  Nat:
    Type: AWS::EC2::NatGateway
    DependsOn: [NatWayOut, NatRoutesLink]
    Properties: {SubnetId: !Ref NatSubnet, AllocationId: !GetAtt NatAddress.AllocationId}

  # Quickwit. It has no authentication, so its security group is what protects it.

  QuickwitGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      VpcId: !Ref Vpc
      GroupDescription: Quickwit, open to the twinrank functions alone
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 7280, ToPort: 7280, SourceSecurityGroupId: !Ref FunctionGroup}
      SecurityGroupEgress:
        - {IpProtocol: tcp, FromPort: 443, ToPort: 443, CidrIp: 0.0.0.0/0}
        - {IpProtocol: tcp, FromPort: 2049, ToPort: 2049, CidrIp: 10.77.2.0/24}

  # The write-ahead log must outlive the task. A node that returns from a crash under the same id, but
  # without the log, can be routed writes for a shard that it lacks, and then refuses all with a 503.
  Wal:
    Type: AWS::EFS::FileSystem
    DeletionPolicy: Delete  # every confirmed write is in S3
    UpdateReplacePolicy: Delete
    Properties: {Encrypted: true, ThroughputMode: elastic}
  WalGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      VpcId: !Ref Vpc
      GroupDescription: The write-ahead log, open to Quickwit alone
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 2049, ToPort: 2049, SourceSecurityGroupId: !Ref QuickwitGroup}
  WalMount:
    Type: AWS::EFS::MountTarget
    Properties: {FileSystemId: !Ref Wal, SubnetId: !Ref QuickwitSubnet, SecurityGroups: [!Ref WalGroup]}

  QuickwitData:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      LifecycleConfiguration:
        Rules:
          - {Status: Enabled, AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}}

  QuickwitLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Retain  # also after a failed create, when it holds the reason
    UpdateReplacePolicy: Retain
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  QuickwitRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ecs-tasks.amazonaws.com}}
      Policies:
        - PolicyName: data
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - s3:AbortMultipartUpload
                  - s3:DeleteObject
                  - s3:GetObject
                  - s3:ListBucket
                  - s3:ListMultipartUploadParts
                  - s3:PutObject
                Resource: [!GetAtt QuickwitData.Arn, !Sub "${QuickwitData.Arn}/*"]

  LauncherRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ecs-tasks.amazonaws.com}}
      Policies:
        - PolicyName: logs
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt QuickwitLogs.Arn

  QuickwitTask:
    Type: AWS::ECS::TaskDefinition
    Properties:
      RequiresCompatibilities: [FARGATE]
      NetworkMode: awsvpc
      RuntimePlatform: {CpuArchitecture: ARM64, OperatingSystemFamily: LINUX}
      Cpu: "1024"
      Memory: "6144"
      TaskRoleArn: !GetAtt QuickwitRole.Arn
      ExecutionRoleArn: !GetAtt LauncherRole.Arn
      Volumes:
        - Name: wal
          EFSVolumeConfiguration: {FilesystemId: !Ref Wal, TransitEncryption: ENABLED}
      ContainerDefinitions:
        - Name: quickwit
          Image: quickwit/quickwit:0.9.0
          EntryPoint: [bash, -c]
          Command: ['printenv NODE_CONFIG > "$QW_CONFIG" && exec quickwit run']
          PortMappings: [{ContainerPort: 7280}]
          MountPoints: [{SourceVolume: wal, ContainerPath: /quickwit/qwdata/wal}]
          Ulimits: [{Name: nofile, SoftLimit: 65535, HardLimit: 65535}]
          Environment:
            - Name: NODE_CONFIG
              Value: !Sub |
                version: 0.8
                node_id: twinrank  # fixed, as only the splits of one node id merge
                advertise_address: 127.0.0.1  # it has no peers
                metastore_uri: s3://${QuickwitData}/indexes
                default_index_root_uri: s3://${QuickwitData}/indexes
                jaeger: {enable_endpoint: false}
                # The sizes fit the task's 6 GiB of memory and 20 GiB of disk.
                indexer: {enable_otlp_endpoint: false, split_store_max_num_bytes: 4G}
                ingest_api: {max_queue_memory_usage: 512MiB, max_queue_disk_usage: 1GiB}
                searcher:
                  split_cache: {max_num_bytes: 6G}  # spares searches their round trips to S3
            - {Name: RUST_LOG, Value: warn}  # at info it logs each query's terms
            - {Name: NO_COLOR, Value: "true"}
          HealthCheck:
            Command:  # the image has bash, but no curl
              - CMD
              - bash
              - -c
              - >-
                exec 3<>/dev/tcp/127.0.0.1/7280 &&
                printf 'GET /health/readyz HTTP/1.0\r\n\r\n' >&3 && grep -q ' 200 ' <&3
            Interval: 15
            Timeout: 10
            Retries: 8
            StartPeriod: 60
          LogConfiguration:
            LogDriver: awslogs
            Options:
              awslogs-group: !Ref QuickwitLogs
              awslogs-region: !Ref AWS::Region
              awslogs-stream-prefix: quickwit

  Cluster:
    Type: AWS::ECS::Cluster
  Names:
    Type: AWS::ServiceDiscovery::PrivateDnsNamespace
    Properties: {Name: twinrank.internal, Vpc: !Ref Vpc}
  QuickwitName:
    Type: AWS::ServiceDiscovery::Service
    Properties:
      Name: quickwit
      NamespaceId: !Ref Names
      DnsConfig:
        DnsRecords: [{Type: A, TTL: 10}]
      HealthCheckCustomConfig: {FailureThreshold: 1}

  Quickwit:
    Type: AWS::ECS::Service
    DependsOn: [QuickwitWayOut, QuickwitRoutesLink, S3Endpoint, WalMount]
    Properties:
      Cluster: !Ref Cluster
      TaskDefinition: !Ref QuickwitTask
      LaunchType: FARGATE
      # A metastore in S3 has no lock, so the old task must stop before a new one starts.
      DesiredCount: 1
      AvailabilityZoneRebalancing: DISABLED
      DeploymentConfiguration:
        MinimumHealthyPercent: 0
        MaximumPercent: 100
        DeploymentCircuitBreaker: {Enable: true, Rollback: true}
      NetworkConfiguration:
        AwsvpcConfiguration:
          AssignPublicIp: DISABLED
          Subnets: [!Ref QuickwitSubnet]
          SecurityGroups: [!Ref QuickwitGroup]
      ServiceRegistries: [{RegistryArn: !GetAtt QuickwitName.Arn}]

Outputs:
  QuickwitUrl:
    Value: http://quickwit.twinrank.internal:7280
  SubnetIds:
    Value: !Sub ${FunctionSubnetA},${FunctionSubnetB}
  SecurityGroupId:
    Value: !Ref FunctionGroup
